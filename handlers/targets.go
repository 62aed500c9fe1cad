package handlers

import (
	"context"
	"fmt"
	"net/http"
	"sort"

	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/openapi"
)

func (s *server) listTargets(r *http.Request) (answer, error) {
	page, err := pageOf[string](r, "targets")
	if err != nil {
		return answer{}, err
	}
	ctx, cancel := engineContext(r)
	defer cancel()
	view, err := s.engine.View(ctx)
	if err != nil {
		return answer{}, err
	}
	targets := view.Targets()
	first := sort.Search(len(targets), func(i int) bool { return targets[i].Name() >= page.from })
	return listAnswer(page, func(yield func(string, openapi.Target) bool) {
		for _, t := range targets[first:] {
			if !yield(t.Name(), openapi.SummaryOf(t)) {
				return
			}
		}
	})
}

func (s *server) getTarget(r *http.Request) (answer, error) {
	id, err := pathID(r)
	if err != nil {
		return answer{}, err
	}
	ctx, cancel := engineContext(r)
	defer cancel()
	view, err := s.engine.View(ctx)
	if err != nil {
		return answer{}, err
	}
	t := view.Target(id.Name)
	if t == nil {
		return answer{}, fmt.Errorf("%w: target %q", engine.ErrNotFound, id.Name)
	}
	return jsonAnswer(http.StatusOK, openapi.TargetOf(t))
}

func (s *server) putTarget(r *http.Request) (answer, error) {
	id, err := pathID(r)
	if err != nil {
		return answer{}, err
	}
	body, err := readBody(r, maxReportBody)
	if err != nil {
		return answer{}, err
	}
	report, err := decodeReport(body, id.Name)
	if err != nil {
		return answer{}, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), slowTimeout)
	defer cancel()
	created, err := s.engine.PutTarget(ctx, id.Name, report)
	if err != nil {
		return answer{}, err
	}
	view, err := s.engine.View(ctx)
	if err != nil {
		return answer{}, err
	}
	status := http.StatusOK
	if created {
		status = http.StatusCreated
	}
	if t := view.Target(id.Name); t != nil {
		return jsonAnswer(status, openapi.TargetOf(t))
	}
	// The write succeeded, but another caller has deleted the target since. It has no room.
	return jsonAnswer(status, openapi.Target{Name: id.Name})
}

func (s *server) deleteTarget(r *http.Request) (answer, error) {
	id, err := pathID(r)
	if err != nil {
		return answer{}, err
	}
	ctx, cancel := engineContext(r)
	defer cancel()
	if err := s.engine.DeleteTarget(ctx, id.Name); err != nil {
		return answer{}, err
	}
	return jsonAnswer(http.StatusOK, struct{}{})
}

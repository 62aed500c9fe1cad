package handlers

import (
	"bytes"
	"errors"
	"net/http"

	"github.com/berth/berth/internal/engine"
	webpage "github.com/berth/berth/internal/page"
	"github.com/berth/berth/openapi"
)

func okAnswer() answer { return answer{http.StatusOK, "text/plain; charset=utf-8", []byte("ok\n")} }

func (*server) health(*http.Request) (answer, error) { return okAnswer(), nil }

func (s *server) ready(r *http.Request) (answer, error) {
	if s.serving.Err() != nil {
		return answer{}, &statusError{http.StatusServiceUnavailable, "this replica is shutting down"}
	}
	ctx, cancel := engineContext(r)
	defer cancel()
	switch err := s.engine.Ready(ctx); {
	case s.guard.auth == nil:
		return okAnswer(), err
	// Strangers may ask too, so the answer names no address. The log has the details.
	case errors.Is(err, engine.ErrSourceDown):
		return answer{}, engine.ErrSourceDown
	case errors.Is(err, engine.ErrBusy):
		return answer{}, engine.ErrBusy
	case err != nil:
		return answer{}, engine.ErrUnavailable
	}
	return okAnswer(), nil
}

func (*server) spec(*http.Request) (answer, error) {
	return answer{http.StatusOK, "application/yaml", []byte(openapi.Spec())}, nil
}

// page holds no data, so anyone may load it. It calls the API with the user's credentials.
func (*server) page(*http.Request) (answer, error) {
	html, _ := webpage.Document()
	return answer{http.StatusOK, htmlType, html}, nil
}

func (s *server) backup(r *http.Request) (answer, error) {
	var body bytes.Buffer
	err := s.engine.Backup(r.Context(), &body)
	return answer{http.StatusOK, "application/gzip", body.Bytes()}, err
}

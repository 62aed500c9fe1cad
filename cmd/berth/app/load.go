package app

import (
	"context"
	"fmt"
	"maps"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/internal/manifest/objects"
)

// parallelPushes is enough to fill the ledger's batches.
const parallelPushes = 64

// readTargets reads a whole file before anything is stored, so a bad one changes nothing.
func readTargets(path string) (*objects.Set, error) {
	if path == "" {
		return &objects.Set{}, nil
	}
	documents, err := manifest.Read(path)
	if err != nil {
		return nil, err
	}
	if len(documents) == 0 {
		return nil, fmt.Errorf("%s has no targets", path)
	}
	return objects.Targets(documents)
}

// pushTargets adds the targets that the store lacks. A stored report may be newer than the file's.
func pushTargets(ctx context.Context, e *engine.Engine, file *objects.Set, log *zap.Logger) error {
	for _, warning := range file.Warnings {
		log.Warn("--load has a doubtful value", zap.String("warning", warning))
	}
	stored, err := e.Stored()
	if err != nil {
		return err
	}
	reports, listed := file.Reports, len(file.Reports)
	maps.DeleteFunc(reports, func(name string, _ *fleet.Report) bool { return stored.Target(name) != nil })
	if kept := listed - len(reports); kept > 0 {
		log.Info("--load leaves the targets that are stored already; PUT a report to change one", zap.Int("targets", kept))
	}
	pushes, ctx := errgroup.WithContext(ctx)
	pushes.SetLimit(parallelPushes)
	for name, report := range reports {
		pushes.Go(func() error {
			if _, err := e.PutTarget(ctx, name, report); err != nil {
				return fmt.Errorf("target %q: %w", name, err)
			}
			return nil
		})
	}
	return pushes.Wait()
}

package app

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/internal/manifest/objects"
)

var manifestExtensions = []string{".json", ".yaml", ".yml"}

// nothingWaits is why some files lead to no decision.
const nothingWaits = "nothing in the files waits for room; a workload does not if it has finished, has no replicas, or has all its pods there already"

// readObjects reads documents as of now, and prints the warnings about them.
func readObjects(cmd *cobra.Command, documents []manifest.Document, options objects.Options) (*objects.Set, error) {
	if options.Now.IsZero() {
		options.Now = time.Now().UTC()
	}
	set, err := objects.Read(documents, options)
	if err != nil {
		return nil, errors.New(printable(err.Error()))
	}
	printFileWarnings(cmd.ErrOrStderr(), set.Warnings)
	return set, nil
}

func printFileWarnings(w io.Writer, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(w, "warning:", printable(warning))
	}
}

// readDocuments reads the values of -f: files, directories of them, and "-".
func readDocuments(cmd *cobra.Command, paths []string) (all []manifest.Document, err error) {
	for i, path := range paths {
		var documents []manifest.Document
		switch {
		case path != "-":
			documents, err = readManifests(path)
		case slices.Contains(paths[:i], path):
			err = errors.New("-f -: standard input can be read only once")
		default:
			documents, err = manifest.ReadFrom("standard input", cmd.InOrStdin())
		}
		if err != nil {
			return nil, err
		}
		// An export that has failed leaves an empty file, and the fleet would then look emptier than it is.
		if len(documents) == 0 {
			printFileWarnings(cmd.ErrOrStderr(), []string{"-f " + path + " has no objects"})
		}
		all = append(all, documents...)
	}
	return all, nil
}

func readManifests(path string) (all []manifest.Document, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return manifest.Read(path)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if entry.IsDir() || !slices.Contains(manifestExtensions, strings.ToLower(filepath.Ext(entry.Name()))) {
			continue
		}
		documents, err := manifest.Read(filepath.Join(path, entry.Name()))
		if err != nil {
			return nil, err
		}
		all = append(all, documents...)
	}
	return all, nil
}

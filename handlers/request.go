package handlers

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/go-chi/chi/v5"

	"github.com/berth/berth/openapi"
)

// The limits of a body, in bytes.
const (
	maxBody = 4 << 20
	// maxReviewBody fits two objects of the largest size that an API server takes.
	maxReviewBody   = 8 << 20
	maxReportBody   = 32 << 20
	maxExtenderBody = 128 << 20
)

const maxPresized = 256 << 10

func readBody(r *http.Request, limit int64) ([]byte, error) {
	if r.ContentLength > limit {
		return nil, errOverLimit(limit)
	}
	// Content-Length sizes the buffer only up to maxPresized, since a client can state any length and send nothing.
	body := bytes.NewBuffer(make([]byte, 0, min(max(0, r.ContentLength), maxPresized)+bytes.MinRead))
	_, err := body.ReadFrom(http.MaxBytesReader(nil, r.Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, errOverLimit(limit)
	}
	if _, overloaded := errors.AsType[*statusError](err); overloaded {
		return nil, err
	}
	if err != nil {
		return nil, &openapi.FieldError{Field: "body", Reason: "could not be read: " + err.Error()}
	}
	return body.Bytes(), nil
}

func errOverLimit(limit int64) error {
	return &statusError{http.StatusRequestEntityTooLarge, fmt.Sprintf("body: is over this route's limit of %d MiB", limit>>20)}
}

// decodeBody ignores the Content-Type, so that a plain curl -d works.
func decodeBody[T any](r *http.Request, limit int64) (*T, error) {
	body, err := readBody(r, limit)
	if err != nil {
		return nil, err
	}
	return openapi.Decode[T](body)
}

// checkQuery refuses what would otherwise be dropped in silence, such as a misspelt filter.
func checkQuery(r *http.Request, known []string) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return &openapi.FieldError{Field: "query", Reason: err.Error()}
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch {
		case !slices.Contains(known, name):
			return &openapi.FieldError{Field: fmt.Sprintf("%.80s", name), Reason: "is not a query parameter of this route"}
		case len(query[name]) > 1:
			return &openapi.FieldError{Field: name, Reason: "is given twice"}
		}
	}
	return nil
}

// pathID returns the object that the URL names, once it is known to be valid.
func pathID(r *http.Request) (openapi.ID, error) {
	query := r.URL.Query()
	id := openapi.ID{Kind: query.Get("kind"), Namespace: pathParam(r, "namespace"), Name: pathParam(r, "name"), UID: query.Get("uid")}
	err := openapi.Validate(&id)
	return id, err
}

// pathParam unescapes exactly once: chi matches on the escaped path only where there is a RawPath.
func pathParam(r *http.Request, name string) string {
	value := chi.URLParam(r, name)
	if unescaped, err := url.PathUnescape(value); err == nil && r.URL.RawPath != "" {
		return unescaped
	}
	return value
}

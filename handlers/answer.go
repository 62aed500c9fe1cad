package handlers

import (
	"context"
	"errors"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/berth/berth/internal/engine"
	webpage "github.com/berth/berth/internal/page"
	"github.com/berth/berth/openapi"
)

const (
	jsonType = "application/json"
	htmlType = "text/html; charset=utf-8"
)

// answer is a whole response. Its length is known before it is sent, since
// kube-scheduler does not reuse a connection after a chunked one.
type answer struct {
	status      int
	contentType string
	body        []byte
}

func (a answer) write(w http.ResponseWriter) {
	header := w.Header()
	header.Set("Content-Type", a.contentType)
	header.Set("Content-Length", strconv.Itoa(len(a.body)))
	header.Set("X-Content-Type-Options", "nosniff")
	if a.status == http.StatusServiceUnavailable || a.status == http.StatusTooManyRequests {
		header.Set("Retry-After", "1")
	}
	if a.contentType == htmlType {
		_, policy := webpage.Document()
		header.Set("Content-Security-Policy", policy)
	}
	if a.status == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", "Bearer")
	}
	w.WriteHeader(a.status)
	_, _ = w.Write(a.body) // it fails only when the caller has gone
}

func jsonAnswer[T any](status int, value T) (answer, error) {
	// A problem may quote a URL, which can hold any bytes.
	body, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	return answer{status, jsonType, append(body, '\n')}, err
}

// statusError is a refusal that arises in HTTP itself.
type statusError struct {
	status int
	detail string
}

func (e *statusError) Error() string { return e.detail }

// classify is the one place that gives an error its status. field is what is at fault, if known.
func classify(err error) (status int, field string) {
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.status, ""
	}
	if e, ok := errors.AsType[*openapi.FieldError](err); ok {
		return http.StatusBadRequest, e.Field
	}
	if e, ok := errors.AsType[*engine.InvalidError](err); ok {
		return http.StatusBadRequest, e.Field
	}
	switch {
	case errors.Is(err, engine.ErrNotFound):
		return http.StatusNotFound, ""
	case errors.Is(err, engine.ErrConflict):
		return http.StatusConflict, ""
	case errors.Is(err, engine.ErrFull):
		return http.StatusTooManyRequests, ""
	case errors.Is(err, engine.ErrTooLarge):
		return http.StatusRequestEntityTooLarge, ""
	case errors.Is(err, engine.ErrBusy), errors.Is(err, engine.ErrUnavailable), errors.Is(err, engine.ErrSourceDown), errors.Is(err, engine.ErrStopping),
		errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return http.StatusServiceUnavailable, ""
	}
	return http.StatusInternalServerError, ""
}

func (s *server) problem(rt route, err error) answer {
	status, field := classify(err)
	problem := openapi.Problem{Title: http.StatusText(status), Status: status, Detail: err.Error(), Field: field}
	if status == http.StatusInternalServerError {
		s.log.Error("a request failed", zap.String("method", rt.method), zap.String("route", rt.pattern), zap.Error(err))
		problem.Detail = "berth failed on this request; its log has the cause"
	}
	a, _ := jsonAnswer(status, problem) // strings and a number always encode
	a.contentType = openapi.ProblemType
	return a
}

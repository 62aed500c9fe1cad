package openapi

import (
	"fmt"
	"strings"
)

// ProblemType is the media type of a [Problem].
const ProblemType = "application/problem+json"

// Problem is an error answer, as in RFC 9457.
type Problem struct { //nolint:errname // the name is RFC 9457's
	Title  string `json:"title"`
	Status int    `json:"status"`
	// Detail gives the cause, after the field if there is one.
	Detail string `json:"detail"`
	// Field is the part of the request that is at fault, such as "assignments[1].target".
	Field string `json:"field,omitempty"`
}

func (p *Problem) Error() string { return fmt.Sprintf("%d %s: %s", p.Status, p.Title, p.Detail) }

// FieldError says what is wrong with one part of a request.
type FieldError struct {
	// Field is a path such as "workload.requests.cpu", or "body" for the whole.
	Field  string
	Reason string
}

func (e *FieldError) Error() string { return e.Field + ": " + e.Reason }

// A FieldError's field and reason can both quote the request, so both are cut to a length.
const (
	maxFieldEcho  = 200
	maxReasonEcho = 400
)

func invalid(field, reason string) error {
	return &FieldError{clip(field, maxFieldEcho), clip(reason, maxReasonEcho)}
}

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

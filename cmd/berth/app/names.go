package app

import (
	"strings"

	"github.com/berth/berth/internal/reference"
	"github.com/berth/berth/openapi"
)

// pendingID reads the arguments KIND NAME, or NAME. A kind that berth knows is spelled out, so that an
// older server understands it too. For anything else before a slash, the server works out what it is.
func pendingID(namespace string, args []string) *openapi.ID {
	typed := openapi.ID{Namespace: namespace, Name: args[0]}
	if len(args) > 1 {
		typed.Kind, typed.Name = args[0], args[1]
	}
	if likeliest := reference.Readings(typed)[0]; reference.KnownKind(likeliest.Kind) != "" {
		return new(openapi.ID(likeliest))
	}
	return &typed
}

// isOfKind reports whether a kind is the one that was asked for, in any case. Asking for none matches all.
func isOfKind(kind, asked string) bool { return asked == "" || strings.EqualFold(kind, asked) }

package app

import (
	"strings"

	"github.com/berth/berth/openapi"
)

// pendingID reads the arguments KIND NAME, or NAME. The server works out what stands before a slash in the name.
func pendingID(namespace string, args []string) *openapi.ID {
	if len(args) > 1 {
		return &openapi.ID{Kind: args[0], Namespace: namespace, Name: args[1]}
	}
	return &openapi.ID{Namespace: namespace, Name: args[0]}
}

// isOfKind reports whether a kind is the one that was asked for, in any case. Asking for none matches all.
func isOfKind(kind, asked string) bool { return asked == "" || strings.EqualFold(kind, asked) }

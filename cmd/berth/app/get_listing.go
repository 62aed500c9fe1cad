package app

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/reference"
	"github.com/berth/berth/openapi"
)

const pageSize = 500

// A listing says how to fetch and show one sort of item.
type listing[T any] struct {
	// aliases are what a user may type, with the usual one first. noun names one item.
	aliases []string
	noun    string
	// page may ignore the namespace.
	page func(ctx context.Context, client *openapi.Client, namespace string, page openapi.Page) (*openapi.List[T], error)
	// get fetches a named item in more detail than a page has. It may be nil.
	get func(client *openapi.Client, ctx context.Context, name string) (*T, error)
	id  func(T) openapi.ID
	// arrange picks and orders what the pages had. It may be nil.
	arrange func([]T) []T
	// global says that the items have no namespace. namesRepeat says that several can have one
	// name, as when a workload is a victim on two targets.
	global, namesRepeat bool
	// rows gives the cells of the columns, and then those of the wide columns. Where items have kinds, the first of these is KIND.
	columns, wideColumns []string
	rows                 func(T) [][]string
}

func (l listing[T]) spellings() []string { return l.aliases }

// find returns the items with the given namespace and name. An empty one of either matches all.
func (l listing[T]) find(ctx context.Context, client *openapi.Client, namespace, name string) ([]T, error) {
	if name != "" && l.get != nil {
		item, err := l.get(client, ctx, name)
		if err != nil {
			return nil, err
		}
		return []T{*item}, nil
	}
	found := []T{}
	for page := (openapi.Page{Limit: pageSize}); ; {
		list, err := l.page(ctx, client, namespace, page)
		if answeredNotFound(err) {
			// A script must not take this for the absence of what it asked about.
			return nil, fmt.Errorf("the server has no route for %s; is --server the URL of a berth?", l.aliases[0])
		} else if err != nil {
			return nil, err
		}
		for _, item := range list.Items {
			if id := l.id(item); (l.global || namespace == "" || id.Namespace == namespace) && (name == "" || id.Name == name) {
				found = append(found, item)
			}
		}
		page.Continue = list.Continue
		switch {
		case page.Continue != "":
		case l.arrange != nil:
			return l.arrange(found), nil
		default:
			return found, nil
		}
	}
}

// findAsTyped is find, where the name may be KIND/NAME or NAMESPACE/NAME.
func (l listing[T]) findAsTyped(ctx context.Context, client *openapi.Client, namespace, name string) (items []T, err error) {
	if l.global || !strings.Contains(name, "/") {
		return l.find(ctx, client, namespace, name)
	}
	for _, id := range reference.Readings(openapi.ID{Namespace: namespace, Name: name}) {
		if namespace == "" && id.Kind != "" {
			id.Namespace = ""
		}
		items, err = l.find(ctx, client, id.Namespace, id.Name)
		items = slices.DeleteFunc(items, func(item T) bool { return !isOfKind(l.id(item).Kind, id.Kind) })
		if err != nil || len(items) > 0 {
			break
		}
	}
	return items, err
}

func (l listing[T]) names(ctx context.Context, client *openapi.Client, namespace string) ([]string, error) {
	items, err := l.find(ctx, client, namespace, "")
	return mapped(items, func(item T) string { return l.id(item).Name }), err
}

func (l listing[T]) show(cmd *cobra.Command, o *getOptions, name string) error {
	client, err := o.remote.client()
	if err != nil {
		return err
	}
	items, err := l.findAsTyped(cmd.Context(), client, o.scope(), name)
	if err != nil {
		return err
	}
	where, everywhere := "", !l.global && o.allNamespaces
	if !l.global && !o.allNamespaces {
		where = fmt.Sprintf(" in namespace %q", o.scope())
	}
	switch out := cmd.OutOrStdout(); {
	case name != "" && len(items) == 0:
		return fmt.Errorf("%s %q %w%s", l.noun, name, errNotFound, where)
	case o.output.structured() && name != "" && len(items) == 1 && !everywhere && !l.namesRepeat:
		return printStructured(out, o.output, items[0])
	case o.output.structured():
		return printStructured(out, o.output, openapi.List[T]{Items: items})
	case len(items) == 0:
		_, err := fmt.Fprintf(cmd.ErrOrStderr(), "No %s found%s.\n", l.noun, where)
		return err
	default:
		return l.print(out, items, o.output.wide(), everywhere)
	}
}

func (l listing[T]) print(w io.Writer, items []T, wide, withNamespace bool) error {
	var table [][]string
	narrowWidth := len(l.columns)
	if l.kindsShareAName(items) {
		narrowWidth++
	}
	add := func(namespace string, cells []string) {
		if !wide {
			cells = cells[:narrowWidth]
		}
		if withNamespace {
			cells = append([]string{namespace}, cells...)
		}
		table = append(table, mapped(cells, func(cell string) string { return cmp.Or(cell, "<none>") }))
	}
	add("NAMESPACE", slices.Concat(l.columns, l.wideColumns))
	for _, item := range items {
		for _, cells := range l.rows(item) {
			add(l.id(item).Namespace, cells)
		}
	}
	return printRows(w, table)
}

// kindsShareAName reports whether it takes the kind to tell two rows apart, as with a Gang and a Pod that are both named train.
func (l listing[T]) kindsShareAName(items []T) bool {
	kinds := map[string]string{}
	for _, item := range items {
		id := l.id(item)
		name := namespacedName(id)
		if kind, seen := kinds[name]; seen && kind != id.Kind {
			return true
		}
		kinds[name] = id.Kind
	}
	return false
}

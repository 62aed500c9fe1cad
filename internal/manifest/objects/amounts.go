package objects

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/openapi"
)

// minPlausibleBytes is the amount from which an "m" suffix gets no warning. Kubernetes itself prints 1.2Gi as 1288490188800m.
const minPlausibleBytes = 1 << 20

// resourceLists are the keys under which the known kinds list quantities.
var resourceLists = []string{
	"allocatable", "allocated", "allocating", "capacity", "hard", "headroom", "limits", "overall", "overallUsed", "overhead",
	"podFixed", "requests", "resourceRequest", "used",
}

// limitRangeLists are such keys of a LimitRange. In other kinds they can mean anything.
var limitRangeLists = []string{"default", "defaultRequest", "max", "min"}

// rayGroupResources matches the resources of a Ray group, which are Ray's own and not those of a container.
var rayGroupResources = regexp.MustCompile(`/(headGroupSpec|workerGroupSpecs/\d+)/resources$`)

// checkAmounts finds quantities that decode but must be mistakes, such as a negative one, or memory: 100m.
func (r *reader) checkAmounts(d manifest.Document) error {
	inResources := 0 // the depth of the keys of a container's resources
	for dec, inList := jsontext.NewDecoder(bytes.NewBuffer(d.JSON)), false; ; {
		token, err := dec.ReadToken()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		within, read := dec.StackIndex(dec.StackDepth())
		if within != '{' || read%2 == 0 || token.Kind() != '"' {
			inList = inList && token.Kind() != '}'
			continue
		}
		key, depth := token.String(), dec.StackDepth()
		if depth == inResources {
			r.checkResourcesKey(d, dec, key)
		} else if depth < inResources {
			inResources = 0
		}
		switch next := dec.PeekKind(); {
		case next == '{' && key == "resources":
			inList, inResources = false, depth+1
		case next == '{' || next == '[':
			inList = next == '{' && (slices.Contains(resourceLists, key) || d.Kind == kindLimitRange && slices.Contains(limitRangeLists, key))
		case inList:
			value, err := dec.ReadToken()
			if err != nil {
				return err
			}
			if err := r.checkAmount(d, dec, key, value); err != nil {
				return err
			}
		}
	}
}

// checkResourcesKey warns of a misspelt key such as "request", which would leave a pod that asks for nothing.
func (r *reader) checkResourcesKey(d manifest.Document, dec *jsontext.Decoder, key string) {
	if !slices.Contains([]string{"requests", "limits", "claims"}, strings.ToLower(key)) && !rayGroupResources.MatchString(string(dec.StackPointer().Parent())) {
		field := fieldOf(dec.StackPointer())
		r.warnings.add(unknownKeys, d, field, fmt.Sprintf("%.200q is ignored; did you mean requests or limits?", field))
	}
}

func (r *reader) checkAmount(d manifest.Document, dec *jsontext.Decoder, name string, value jsontext.Token) error {
	// Within braces, YAML reads "cpu: 1,5" as "cpu: 1" and a key "5" without a value.
	if value.Kind() == 'n' && strings.IndexAny(name, "0123456789") == 0 {
		reason := fmt.Sprintf("%q follows a comma; write a quantity without one, such as 1.5 or 1500m", ","+name)
		return &openapi.FieldError{Field: fieldOf(dec.StackPointer().Parent()), Reason: reason}
	}
	if value.Kind() == 'n' {
		return &openapi.FieldError{Field: fieldOf(dec.StackPointer()), Reason: "is empty; write a quantity, or leave the line out"}
	}
	text := strings.TrimSpace(value.String())
	switch quantity, err := fleet.ParseQuantity(text); {
	case err == nil && quantity.Sign() < 0:
		return invalid(fieldOf(dec.StackPointer()), "%s is negative", text)
	case err == nil && fleet.CountsBytes(name) && strings.HasSuffix(text, "m") && quantity.Sign() > 0 && quantity.CmpInt64(minPlausibleBytes) < 0:
		field, number := fieldOf(dec.StackPointer()), strings.TrimSuffix(text, "m")
		r.warnings.add(tinyAmounts, d, field, fmt.Sprintf("%s: %s is %s thousandths of a byte; did you mean %sMi?", field, text, number, number))
	}
	return nil
}

// fieldOf turns "/nodes/1/used" into "nodes[1].used".
func fieldOf(pointer jsontext.Pointer) string {
	var field strings.Builder
	for token := range pointer.Tokens() {
		if strings.Trim(token, "0123456789") == "" {
			field.WriteString("[" + token + "]")
		} else {
			field.WriteString("." + token)
		}
	}
	return strings.TrimPrefix(field.String(), ".")
}

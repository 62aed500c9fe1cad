package openapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/fleet"
)

const (
	// maxListLength is far beyond any cluster, and bounds the work on one list.
	maxListLength = 200_000
	// wholeBody is the field of an error that belongs to no member.
	wholeBody = "body"
)

var (
	strict  = newDecoderPool(json.RejectUnknownMembers(true))
	lenient = newDecoderPool(json.MatchCaseInsensitiveNames(true))
)

// Decode reads one of this package's requests and validates it. Unknown and
// repeated members are refused. What is wrong with the data is a [*FieldError].
func Decode[T any](data []byte) (*T, error) {
	request, err := decode[T](data, strict)
	if err == nil {
		err = Validate(request)
	}
	if err != nil {
		return nil, err
	}
	return request, nil
}

// DecodeKubernetes reads a Kubernetes type. As in Kubernetes' own protocols,
// unknown members are skipped and names match in any case. What is wrong with
// the data is a [*FieldError].
func DecodeKubernetes[T any](data []byte) (*T, error) { return decode[T](data, lenient) }

func decode[T any](data []byte, decoders decoderPool) (*T, error) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, invalid(wholeBody, "is empty, and must be a JSON object")
	}
	d := decoders.get()
	defer decoders.put(d)
	d.budget.reset()
	var value *T
	if err := json.Unmarshal(data, &value, d.options); err != nil {
		return nil, explain(err)
	}
	if value == nil {
		return nil, invalid(wholeBody, "must be an object")
	}
	return value, nil
}

// checkListItem refuses null in a list, and a list that is too long. The decoder calls it before
// each value, and takes ErrUnsupported to mean that it should read the value as usual.
func checkListItem(dec *jsontext.Decoder, _ any) error {
	switch within, index := dec.StackIndex(dec.StackDepth()); {
	case within != '[':
		return errors.ErrUnsupported
	case index >= maxListLength:
		return refuseNext(dec, fmt.Errorf("a list has at most %d items", maxListLength))
	case dec.PeekKind() == 'n':
		return refuseNext(dec, errors.New("must not be null"))
	default:
		return errors.ErrUnsupported
	}
}

// refuseNext steps over a value, so that the error points at it.
func refuseNext(dec *jsontext.Decoder, cause error) error {
	if err := dec.SkipValue(); err != nil {
		return err
	}
	return withFieldPath(dec, cause)
}

// withFieldPath ties an error to the token that was read last. The decoder would name
// only the value that it had asked for.
func withFieldPath(dec *jsontext.Decoder, err error) error {
	if _, malformed := errors.AsType[*jsontext.SyntacticError](err); err == nil || malformed {
		return err
	}
	return invalid(pathOf(dec.StackPointer()), err.Error())
}

func readResources(dec *jsontext.Decoder, resources *fleet.Resources) error {
	return withFieldPath(dec, resources.UnmarshalJSONFrom(dec))
}

// readQuantity stands in for Quantity's own method, which a huge exponent keeps busy for minutes.
func readQuantity(dec *jsontext.Decoder, quantity *resource.Quantity) error {
	token, err := dec.ReadToken()
	switch kind := token.Kind(); {
	case err != nil || kind == 'n':
		return err
	case kind != '"' && kind != '0':
		return withFieldPath(dec, errors.New("must be a quantity, as a string or a number"))
	}
	*quantity, err = fleet.ParseQuantity(strings.TrimSpace(token.String()))
	return withFieldPath(dec, err)
}

// explain puts a decoder's error in the words of the API.
func explain(err error) error {
	if located, ok := errors.AsType[*FieldError](err); ok {
		return located
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		field := pathOf(syntax.JSONPointer)
		switch {
		case errors.Is(err, jsontext.ErrDuplicateName):
			return invalid(field, "is given twice")
		case errors.Is(err, io.ErrUnexpectedEOF):
			return invalid(field, "the JSON ends too early")
		}
		return invalid(field, fmt.Sprintf("malformed JSON at byte %d: %v", syntax.ByteOffset, syntax.Err))
	}
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		return invalid(pathOf(semantic.JSONPointer), explainValue(semantic))
	}
	return invalid(wholeBody, err.Error())
}

func explainValue(e *json.SemanticError) string {
	switch {
	case errors.Is(e.Err, json.ErrUnknownName):
		return "is not a known field"
	case errors.Is(e.Err, strconv.ErrRange):
		return "is out of range"
	case e.GoType == nil:
		return "is not valid here"
	}
	if e.GoType == reflect.TypeFor[time.Time]() || e.GoType == reflect.TypeFor[metav1.Time]() {
		return `must be a time such as "2026-01-01T00:00:00Z" or "2026-01-01T09:00:00+09:00"`
	}
	switch e.GoType.Kind() {
	case reflect.String:
		return "must be a string"
	case reflect.Bool:
		return "must be true or false"
	case reflect.Int, reflect.Int32, reflect.Int64:
		return "must be a whole number, without quotes, fraction or exponent"
	case reflect.Slice:
		return "must be a list"
	default:
		if e.Err != nil {
			return "is not valid here"
		}
		return "must be an object"
	}
}

// pathOf turns "/assignments/1/target" into "assignments[1].target".
func pathOf(pointer jsontext.Pointer) string {
	var path strings.Builder
	for token := range pointer.Tokens() {
		if _, err := strconv.ParseUint(token, 10, 32); err == nil {
			path.WriteString("[" + token + "]")
		} else {
			path.WriteString("." + token)
		}
	}
	if path.Len() == 0 {
		return wholeBody
	}
	return strings.TrimPrefix(path.String(), ".")
}

package config

import (
	"cmp"
	"errors"
	"reflect"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// decode reads the JSON at a key of the file, refusing unknown keys by naming the known ones.
func decode(data []byte, into any, key string) error {
	if len(data) == 0 {
		return nil
	}
	err := json.Unmarshal(data, into, json.RejectUnknownMembers(true))
	if fault, ok := errors.AsType[*json.SemanticError](err); ok {
		return &keyError{appendPointer(key, fault.JSONPointer), explain(fault)}
	}
	if fault, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return &keyError{appendPointer(key, fault.JSONPointer), fault.Err.Error()}
	}
	return err
}

// argumentError gives a factory's error a key in the file. An error such as "steps: must be at least 1"
// points at that argument, if the file has it. Any other points at args as a whole.
func argumentError(at string, args jsontext.Value, err error) error {
	var stated map[string]jsontext.Value
	_ = json.Unmarshal(args, &stated) // there may be none
	key, cause, found := strings.Cut(err.Error(), ": ")
	if first, _, _ := strings.Cut(key, "."); found && stated[first] != nil {
		return &keyError{at + "." + key, cause}
	}
	return &keyError{at, err.Error()}
}

func appendPointer(key string, pointer jsontext.Pointer) string {
	for token := range pointer.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			key += "[" + token + "]"
		} else {
			key += "." + token
		}
	}
	return strings.TrimPrefix(key, ".")
}

func explain(fault *json.SemanticError) string {
	if fault.GoType == nil {
		return "is not valid here"
	}
	switch kind := fault.GoType.Kind(); {
	case errors.Is(fault.Err, json.ErrUnknownName) && len(keysOf(fault.GoType)) == 0:
		return "is not a known key; this takes none"
	case errors.Is(fault.Err, json.ErrUnknownName):
		return "is not a known key; the keys are " + strings.Join(keysOf(fault.GoType), ", ")
	case errors.Is(fault.Err, strconv.ErrRange):
		return "is out of range"
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return "must be a whole number, without quotes"
	case kind == reflect.Float32 || kind == reflect.Float64:
		return "must be a number, without quotes"
	case fault.Err != nil:
		return fault.Err.Error()
	case kind == reflect.Bool:
		return "must be true or false"
	case kind == reflect.Slice:
		return "must be a list"
	case kind == reflect.Struct || kind == reflect.Map:
		return "must be a mapping"
	default:
		return "must be a " + kind.String()
	}
}

func keysOf(t reflect.Type) (keys []string) {
	if t.Kind() != reflect.Struct {
		return nil
	}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.IsExported() && !field.Anonymous && name != "-" {
			keys = append(keys, cmp.Or(name, field.Name))
		}
	}
	return keys
}

// Package manifest reads the files that users write: YAML or JSON, one document
// or many, in any of the encodings that editors and shells produce. It hands out
// each object as JSON, and can trace a field back to its line.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Document is one object of a file.
type Document struct {
	JSON []byte
	// Kind is the object's kind, if it states one.
	Kind string

	file string
	// path leads from the file's document to this object, if it came in a list.
	path string
	// lineOf returns the line of a field, or of the nearest one that encloses it.
	lineOf func(field string) int
}

// Place returns "file:line" for a field such as "nodes[0].name", or for the object if it is empty.
func (d Document) Place(field string) string {
	return fmt.Sprintf("%s:%d", d.file, d.lineOf(join(d.path, field)))
}

// Read returns the objects in a file, with lists unpacked. "-" is standard input.
func Read(path string) ([]Document, error) {
	if path == "-" {
		return ReadFrom("standard input", os.Stdin)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, content)
}

// ReadFrom is [Read] for a stream, which messages call by name.
func ReadFrom(name string, stream io.Reader) ([]Document, error) {
	content, err := io.ReadAll(stream)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return Parse(name, content)
}

// Parse is [Read] for content that is in memory.
func Parse(file string, content []byte) ([]Document, error) {
	text, err := toUTF8(content)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", file, err)
	}
	documents, isJSON, err := splitJSON(text)
	if !isJSON {
		documents, err = splitYAML(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s:%w", file, err)
	}
	var objects []Document
	for _, d := range documents {
		d.file = file
		objects, err = d.unpack(objects)
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// atLine is an error in the form that follows "file:".
func atLine(line int, cause string) error { return fmt.Errorf("%d: %s", line, cause) }

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

func toUTF8(content []byte) ([]byte, error) {
	fallback := transform.Transformer(transform.Nop)
	// UTF-16 without a byte-order mark shows by the zero byte of its first, ASCII, character.
	if len(content) >= 2 && content[0] == 0 {
		fallback = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	} else if len(content) >= 2 && content[1] == 0 {
		fallback = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(fallback), content)
	if err != nil {
		return nil, atLine(1, err.Error())
	}
	// Files that were joined with cat have a mark at the start of each.
	text = bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n"))
	if !utf8.Valid(text) {
		return nil, atLine(lineAt(text, bytes.IndexRune(text, utf8.RuneError)), "the text is not UTF-8 or UTF-16; save the file as UTF-8")
	}
	return text, nil
}

// unpack appends the document's objects: itself, or the items of a list.
func (d Document) unpack(objects []Document) ([]Document, error) {
	var header struct {
		Kind  string           `json:"kind"`
		Items []jsontext.Value `json:"items"`
	}
	items := ""
	var err error
	switch jsontext.Value(d.JSON).Kind() {
	case 'n':
		return objects, nil
	case '[':
		err = json.Unmarshal(d.JSON, &header.Items)
	case '{':
		err = json.Unmarshal(d.JSON, &header)
		if err != nil {
			err = errors.New("kind must be a string, and items a list")
		} else if !strings.HasSuffix(header.Kind, "List") && (header.Kind != "" || header.Items == nil) {
			d.Kind = header.Kind
			return append(objects, d), nil
		}
		items = "items"
	default:
		err = fmt.Errorf("%.40s is not an object", d.JSON)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.Place(""), err)
	}
	for i, item := range header.Items {
		first := len(objects)
		element := Document{JSON: item, file: d.file, path: join(d.path, fmt.Sprintf("%s[%d]", items, i)), lineOf: d.lineOf}
		objects, err = element.unpack(objects)
		if err != nil {
			return nil, err
		}
		// The API server leaves the kind out of the items of a PodList.
		if len(objects) > first && objects[first].Kind == "" {
			objects[first].Kind = strings.TrimSuffix(header.Kind, "List")
		}
	}
	return objects, nil
}

func join(path, field string) string {
	if path == "" || field == "" || field[0] == '[' {
		return path + field
	}
	return path + "." + field
}

// encloses reports whether a field is at path, or below it.
func encloses(path, field string) bool {
	rest, found := strings.CutPrefix(field, path)
	return found && (path == "" || rest == "" || rest[0] == '.' || rest[0] == '[')
}

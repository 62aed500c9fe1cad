package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

const (
	// maxExpansion bounds how much aliases may blow a file up.
	maxExpansion = 100
	maxDepth     = 200
)

var yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

func splitYAML(text []byte) ([]Document, error) {
	var documents []Document
	c := converter{budget: maxExpansion * (len(text) + 1000)}
	for dec := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var root yaml.Node
		err := dec.Decode(&root)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			line := 1
			if match := yamlError.FindStringSubmatch(err.Error()); match != nil && match[1] != "" {
				line, _ = strconv.Atoi(match[1])
			}
			return nil, atLine(line, "not valid YAML or JSON: "+yamlError.ReplaceAllString(err.Error(), "")+hint(text, line))
		}
		c.out = nil
		if err := c.write(root.Content[0], 0); err != nil {
			return nil, err
		}
		documents = append(documents, Document{JSON: c.out, lineOf: func(field string) int {
			return lineIn(root.Content[0], root.Content[0].Line, "", field)
		}})
	}
}

// hint names a common fault of pasted text that the parser's message does not: a tab, a code fence or a no-break space.
// It looks at the line before the fault too, since that is where a key begins.
func hint(text []byte, line int) string {
	for read := range bytes.Lines(text) {
		line--
		switch {
		case line > 1:
		case line < 0:
			return ""
		case bytes.HasPrefix(bytes.TrimLeft(read, " "), []byte("\t")):
			return "; indent with spaces, not tabs"
		case bytes.HasPrefix(read, []byte("```")):
			return "; remove the ``` lines"
		case bytes.ContainsRune(read, '\u00a0'):
			return "; replace the no-break space (U+00A0) with a plain one"
		}
	}
	return ""
}

// converter writes YAML as JSON. It keeps the text of each number, which a trip
// through float64 would round, and reads none as octal or sexagesimal.
type converter struct {
	out    []byte
	budget int
}

func (c *converter) write(n *yaml.Node, depth int) error {
	c.budget -= 1 + len(n.Value)
	if c.budget < 0 || depth > maxDepth {
		return atLine(n.Line, "the document is nested too deeply, or its aliases expand too far")
	}
	switch n.Kind {
	case yaml.AliasNode:
		return c.write(n.Alias, depth+1)
	case yaml.MappingNode:
		return c.writeMapping(n, depth)
	case yaml.SequenceNode:
		c.out = append(c.out, '[')
		for i, item := range n.Content {
			if i > 0 {
				c.out = append(c.out, ',')
			}
			if err := c.write(item, depth+1); err != nil {
				return err
			}
		}
		c.out = append(c.out, ']')
	default:
		c.writeScalar(n)
	}
	return nil
}

func (c *converter) writeScalar(n *yaml.Node) {
	switch tag := n.ShortTag(); {
	case tag == "!!null":
		c.out = append(c.out, "null"...)
	case tag == "!!bool":
		c.out = strconv.AppendBool(c.out, strings.EqualFold(n.Value, "true"))
	case (tag == "!!int" || tag == "!!float") && jsontext.Value(n.Value).IsValid():
		c.out = append(c.out, n.Value...)
	default:
		c.out, _ = jsontext.AppendQuote(c.out, n.Value) // fails only on invalid UTF-8, which is ruled out
	}
}

func (c *converter) writeMapping(n *yaml.Node, depth int) error {
	pairs, err := c.pairs(n, depth)
	if err != nil {
		return err
	}
	c.out = append(c.out, '{')
	for i, p := range pairs {
		if i > 0 {
			c.out = append(c.out, ',')
		}
		c.out, _ = jsontext.AppendQuote(c.out, p.key)
		c.out = append(c.out, ':')
		if err := c.write(p.value, depth+1); err != nil {
			return err
		}
	}
	c.out = append(c.out, '}')
	return nil
}

type pair struct {
	key   string
	value *yaml.Node
}

// pairs returns a mapping's entries, followed by those that it merges in with "<<" and does not override.
func (c *converter) pairs(n *yaml.Node, depth int) ([]pair, error) {
	c.budget -= len(n.Content)
	if n.Kind != yaml.MappingNode || c.budget < 0 || depth > maxDepth {
		return nil, atLine(n.Line, "<< must merge a mapping of reasonable size")
	}
	var pairs []pair
	var merged []*yaml.Node
	seen := map[string]bool{}
	for i := 0; i < len(n.Content); i += 2 {
		key, value := resolve(n.Content[i]), n.Content[i+1]
		switch {
		case key.Kind != yaml.ScalarNode:
			return nil, atLine(key.Line, "a key must be plain text")
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case seen[key.Value]:
			return nil, repeatedKey(key.Line, key.Value)
		default:
			seen[key.Value], pairs = true, append(pairs, pair{key.Value, value})
		}
	}
	for _, source := range merged {
		inherited, err := c.pairs(resolve(source), depth+1)
		if err != nil {
			return nil, err
		}
		for _, p := range inherited {
			if !seen[p.key] {
				seen[p.key], pairs = true, append(pairs, p)
			}
		}
	}
	return pairs, nil
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// lineIn finds a field within n, which is at path and starts on line.
func lineIn(n *yaml.Node, line int, path, field string) int {
	for i, child := range n.Content {
		switch {
		case n.Kind == yaml.SequenceNode:
			if at := fmt.Sprintf("%s[%d]", path, i); encloses(at, field) {
				return lineIn(child, child.Line, at, field)
			}
		case i%2 == 0:
			if at := join(path, child.Value); encloses(at, field) {
				return lineIn(n.Content[i+1], child.Line, at, field)
			}
		}
	}
	return line
}

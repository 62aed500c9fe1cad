package handlers

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/openapi"
)

// maxNodeNames is far beyond any cluster, and bounds what a body of short names grows to.
const maxNodeNames = 200_000

// decodedArgs is a filter or prioritize request, with the body that it was decoded from.
type decodedArgs struct {
	body     []byte
	offer    *kube.Offer
	received time.Time
	// nodeNamesJSON is the list of names as it was sent.
	nodeNamesJSON string
}

// readArgs decodes a request, or returns earlier if that has the same body. earlier may be nil.
func readArgs(r *http.Request, earlier *decodedArgs) (*decodedArgs, error) {
	body, err := readBody(r, maxExtenderBody)
	if err != nil {
		return nil, err
	}
	if earlier != nil && bytes.Equal(body, earlier.body) {
		return earlier, nil
	}
	sent, err := openapi.DecodeKubernetes[struct {
		Pod       *corev1.Pod
		Nodes     *corev1.NodeList
		NodeNames *nodeNames
	}](body)
	if err != nil {
		return nil, err
	}
	args, offered := &decodedArgs{body: body, received: time.Now()}, &extenderv1.ExtenderArgs{Pod: sent.Pod, Nodes: sent.Nodes}
	if sent.NodeNames != nil {
		offered.NodeNames, args.nodeNamesJSON = &sent.NodeNames.names, sent.NodeNames.text
	}
	args.offer, err = kube.NewOffer(offered)
	return args, err
}

// argsCache keeps the last filter request for the prioritize that follows it. When every node
// passes the filter, kube-scheduler sends both the same body, which is then decoded only once.
type argsCache struct{ last atomic.Pointer[decodedArgs] }

const (
	maxCachedBody = 4 << 20
	// maxCachedAge bounds how stale the filter's cached results can be. That matters for a
	// plugin that looks at more than the snapshot, such as the clock.
	maxCachedAge = time.Second
)

func (c *argsCache) keep(args *decodedArgs) {
	if len(args.body) <= maxCachedBody {
		c.last.Store(args)
	}
}

// take empties the cache, so that two requests never share an entry. It returns nil if there is no fresh one.
func (c *argsCache) take() *decodedArgs {
	args := c.last.Swap(nil)
	if args != nil && time.Since(args.received) < maxCachedAge {
		return args
	}
	return nil
}

// nodeNames is the list of candidate nodes, which is most of each request. The names are
// cut out of one string, so that 5,000 of them take one allocation and not 5,000.
type nodeNames struct {
	names []string
	// text is the list as it was sent. If every node passes the filter, it is the answer too.
	text string
}

var errNotNames = errors.New("must be a list of names")

func (n *nodeNames) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	list, err := dec.ReadValue()
	if err != nil || list.Kind() != '[' {
		return cmp.Or(err, errNotNames)
	}
	// The decoder has checked the syntax, so only the kind of each item is in doubt.
	n.text = string(list)
	n.names = make([]string, 0, min(maxNodeNames, strings.Count(n.text, ",")+1))
	for rest := n.text[1:]; ; {
		rest = strings.TrimLeftFunc(rest, func(r rune) bool { return r == ',' || r <= ' ' })
		switch {
		case rest == "]":
			return nil
		case rest[0] != '"':
			return errNotNames
		case len(n.names) == maxNodeNames:
			return fmt.Errorf("a list has at most %d items", maxNodeNames)
		}
		var name string
		name, rest = cutString(rest)
		n.names = append(n.names, name)
	}
}

// cutString returns the JSON string that a valid text starts with, unquoted, and what follows it.
func cutString(text string) (value, rest string) {
	end, escaped := 1, false
	for ; text[end] != '"'; end++ {
		if text[end] == '\\' {
			escaped = true
			end++
		}
	}
	if !escaped {
		return text[1:end], text[end+1:]
	}
	unquoted, _ := jsontext.AppendUnquote(nil, text[:end+1])
	return string(unquoted), text[end+1:]
}

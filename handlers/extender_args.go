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
	offer, err := kube.NewOffer(&extenderv1.ExtenderArgs{Pod: sent.Pod, Nodes: sent.Nodes, NodeNames: (*[]string)(sent.NodeNames)})
	return &decodedArgs{body, offer, time.Now()}, err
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

// nodeNames is the list of candidate nodes, which is most of each request. It is decoded
// by hand, so that 5,000 names take one allocation and not 5,000.
type nodeNames []string

var errNotNames = errors.New("must be a list of names")

func (n *nodeNames) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	open, err := dec.ReadToken()
	if err != nil || open.Kind() != '[' {
		return cmp.Or(err, errNotNames)
	}
	var text strings.Builder
	text.Grow(len(dec.UnreadBuffer()))
	names := make([]string, 0, min(maxNodeNames, len(dec.UnreadBuffer())/16))
	for dec.PeekKind() == '"' && len(names) < maxNodeNames {
		quoted, err := dec.ReadValue()
		if err != nil {
			return err
		}
		name := []byte(quoted[1 : len(quoted)-1])
		if bytes.IndexByte(name, '\\') >= 0 {
			name, _ = jsontext.AppendUnquote(nil, quoted) // the decoder has validated it
		}
		text.Write(name)
		names = append(names, text.String()[text.Len()-len(name):])
	}
	end, err := dec.ReadToken()
	switch {
	case err == nil && end.Kind() == '"':
		return fmt.Errorf("a list has at most %d items", maxNodeNames)
	case err != nil || end.Kind() != ']':
		return cmp.Or(err, errNotNames)
	}
	*n = names
	return nil
}

package handlers

import (
	jsonv1 "encoding/json"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
)

// kubernetesAnswer encodes with the package that Kubernetes decodes with, and
// that the tags of Kubernetes' types are written for.
func kubernetesAnswer[Result any](result Result) (answer, error) {
	body, err := jsonv1.Marshal(result)
	return answer{http.StatusOK, jsonType, body}, err
}

// encodeFiltered is a quicker [kubernetesAnswer] for a result that has names and no Node objects.
func encodeFiltered(result *extenderv1.ExtenderFilterResult) ([]byte, error) {
	return json.Marshal(result, json.FormatNilMapAsNull(true), json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
}

// encodeAllPassed is [encodeFiltered] for a result that rejects no node. It repeats the list of the request.
func encodeAllPassed(nodeNamesJSON string) []byte {
	const before, after = `{"Nodes":null,"NodeNames":`, `,"FailedNodes":null,"FailedAndUnresolvableNodes":{},"Error":""}`
	body := make([]byte, 0, len(before)+len(nodeNamesJSON)+len(after))
	return append(append(append(body, before...), nodeNamesJSON...), after...)
}

// encodePriorities is a quicker [kubernetesAnswer] for scores.
func encodePriorities(priorities extenderv1.HostPriorityList) (body []byte, err error) {
	const beforeHost, beforeScore = `{"Host":`, `,"Score":`
	size := len("[]")
	for _, p := range priorities {
		size += len(beforeHost+`""`+beforeScore+`10},`) + len(p.Host)
	}
	body = append(make([]byte, 0, size), '[')
	for i, p := range priorities {
		if i > 0 {
			body = append(body, ',')
		}
		body, err = jsontext.AppendQuote(append(body, beforeHost...), p.Host)
		if err != nil {
			return nil, err
		}
		body = append(strconv.AppendInt(append(body, beforeScore...), p.Score, 10), '}')
	}
	return append(body, ']'), nil
}

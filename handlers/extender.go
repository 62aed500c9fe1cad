package handlers

import (
	"cmp"
	"net/http"
	"strconv"

	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth/berth/openapi"
)

// kube-scheduler drops the body of any answer but a 200, so filter and bind put
// their errors in the result. Prioritize and preempt have no field for one.

func (s *server) extenderFilter(r *http.Request) (answer, error) {
	args, err := readArgs(r, nil)
	if err != nil {
		return kubernetesAnswer(extenderv1.ExtenderFilterResult{Error: err.Error()})
	}
	ctx, cancel := engineContext(r)
	defer cancel()
	result := s.extender.Filter(ctx, args.offer)
	if result.NodeNames == nil {
		return kubernetesAnswer(result)
	}
	if len(result.FailedAndUnresolvableNodes) == 0 {
		s.lastFilter.keep(args)
		return answer{http.StatusOK, jsonType, encodeAllPassed(args.nodeNamesJSON)}, nil
	}
	body, err := encodeFiltered(result)
	return answer{http.StatusOK, jsonType, body}, err
}

func (s *server) extenderPrioritize(r *http.Request) (answer, error) {
	devicesOnly, err := strconv.ParseBool(cmp.Or(r.URL.Query().Get("devicesOnly"), "false"))
	if err != nil {
		return answer{}, &openapi.FieldError{Field: "devicesOnly", Reason: "must be true or false"}
	}
	args, err := readArgs(r, s.lastFilter.take())
	if err != nil {
		return answer{}, err
	}
	ctx, cancel := engineContext(r)
	defer cancel()
	priorities, err := s.extender.Prioritize(ctx, args.offer, devicesOnly)
	if err != nil {
		return answer{}, err
	}
	body, err := encodePriorities(priorities)
	return answer{http.StatusOK, jsonType, body}, err
}

func (s *server) extenderPreempt(r *http.Request) (answer, error) {
	args, err := decodeExtender[extenderv1.ExtenderPreemptionArgs](r)
	if err != nil {
		return answer{}, err
	}
	ctx, cancel := engineContext(r)
	defer cancel()
	result, err := s.extender.Preempt(ctx, args)
	if err != nil {
		return answer{}, err
	}
	return kubernetesAnswer(result)
}

func (s *server) extenderBind(r *http.Request) (answer, error) {
	args, err := decodeExtender[extenderv1.ExtenderBindingArgs](r)
	if err != nil {
		return kubernetesAnswer(extenderv1.ExtenderBindingResult{Error: err.Error()})
	}
	ctx, cancel := engineContext(r)
	defer cancel()
	return kubernetesAnswer(s.extender.Bind(ctx, args))
}

func decodeExtender[Args any](r *http.Request) (*Args, error) {
	body, err := readBody(r, maxExtenderBody)
	if err != nil {
		return nil, err
	}
	return openapi.DecodeKubernetes[Args](body)
}

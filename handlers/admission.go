package handlers

import (
	"context"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/openapi"
)

// messagePrefix marks the texts that end up in a binding's status.
const messagePrefix = "berth: "

// review makes an endpoint of a webhook. A denial is a 200 that repeats the request's UID.
// Only a body that is not an AdmissionReview, and so has no UID, gets an HTTP error.
func review(judge func(context.Context, *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse) endpoint {
	return func(r *http.Request) (answer, error) {
		body, err := readBody(r, maxReviewBody)
		if err != nil {
			return answer{}, err
		}
		received, err := openapi.DecodeKubernetes[admissionv1.AdmissionReview](body)
		if err != nil {
			return answer{}, err
		}
		if received.Request == nil {
			return answer{}, &openapi.FieldError{Field: "request", Reason: "is required"}
		}
		ctx, cancel := engineContext(r)
		defer cancel()
		response := judge(ctx, received.Request)
		response.UID = received.Request.UID
		if response.Result != nil {
			response.Result.Message = messagePrefix + response.Result.Message
		}
		return kubernetesAnswer(admissionv1.AdmissionReview{
			TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"}, Response: response,
		})
	}
}

package objects

import (
	"cmp"

	"github.com/go-json-experiment/json/jsontext"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/openapi"
)

// budgetWithoutStatus is one that no controller has given a status.
type budgetWithoutStatus struct {
	id   fleet.BudgetID
	spec policyv1.PodDisruptionBudgetSpec
}

func (r *reader) addBudget(d manifest.Document) error {
	pdb, err := openapi.DecodeKubernetes[policyv1.PodDisruptionBudget](d.JSON)
	if err != nil {
		return err
	}
	stated, err := openapi.DecodeKubernetes[struct {
		Status map[string]jsontext.Value `json:"status"`
	}](d.JSON)
	if err := cmp.Or(err, r.registerNamespaced(d, &pdb.ObjectMeta), checkBudget(&pdb.Spec)); err != nil {
		return err
	}
	budget := r.budgets.Add(pdb)
	r.Budgets[budget.BudgetID] = budget
	if len(stated.Status) == 0 {
		r.budgetsWithoutStatus = append(r.budgetsWithoutStatus, budgetWithoutStatus{budget.BudgetID, pdb.Spec})
	}
	return nil
}

// checkBudget refuses an invalid budget, which would otherwise protect nothing without a word.
func checkBudget(spec *policyv1.PodDisruptionBudgetSpec) error {
	if _, err := metav1.LabelSelectorAsSelector(spec.Selector); err != nil {
		return invalid("spec.selector", "%v", err)
	}
	field, limit := "spec.minAvailable", spec.MinAvailable
	if spec.MaxUnavailable != nil {
		field, limit = "spec.maxUnavailable", spec.MaxUnavailable
		if spec.MinAvailable != nil {
			return &openapi.FieldError{Field: field, Reason: "cannot stand beside minAvailable"}
		}
	}
	if n, err := intstr.GetScaledValueFromIntOrPercent(limit, 100, true); limit != nil && (err != nil || n < 0) {
		return invalid(field, "%.80q is not a number of pods or a percentage", limit.String())
	}
	return nil
}

// computeBudgetStatuses works out what the budgets without a status allow, taking each pod on a node to be healthy.
func (r *reader) computeBudgetStatuses() {
	covered := map[fleet.BudgetID]int{}
	for _, report := range r.Reports {
		for _, pod := range report.Running {
			for _, name := range pod.Budgets {
				if !pod.Terminating {
					covered[fleet.BudgetID{Namespace: pod.Namespace, Name: name}]++
				}
			}
		}
	}
	for _, b := range r.budgetsWithoutStatus {
		limit := cmp.Or(b.spec.MaxUnavailable, b.spec.MinAvailable)
		allowed, _ := intstr.GetScaledValueFromIntOrPercent(limit, covered[b.id], true) // checkBudget has vetted it
		if b.spec.MinAvailable != nil {
			allowed = covered[b.id] - allowed
		}
		r.Budgets[b.id] = fleet.Budget{BudgetID: b.id, DisruptionsAllowed: int32(max(0, allowed))}
	}
}

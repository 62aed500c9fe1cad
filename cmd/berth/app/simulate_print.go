package app

import (
	"fmt"
	"io"
	"strings"

	"github.com/berth/berth/internal/simulate"
	"github.com/berth/berth/openapi"
)

// Without -o wide, the tables list at most so many targets.
const (
	maxUsageRows     = 20
	maxPlacementList = 5
)

const nothingDecided = "No decision was made: " + nothingWaits + "."

func printSimulation(w io.Writer, result *simulate.Result, wide bool) error {
	placements := [][]string{{"NAMESPACE", "NAME", "KIND", "PRIORITY", "OUTCOME", "PLACEMENT"}}
	victims := [][]string{{"VICTIM", "KIND", "PRIORITY", "TARGET", "REPLICAS", "PREEMPTOR"}}
	refusals := [][]string{{"UNSCHEDULABLE", "OBJECTION", "REASON"}}
	var evicted int64
	for _, d := range result.Decisions {
		name := d.Namespace + "/" + d.Name
		placements = append(placements, []string{d.Namespace, d.Name, d.Kind, fmt.Sprint(d.Priority), string(d.Outcome), placementCell(d.Assignments, wide)})
		for _, v := range d.Victims {
			victims = append(victims, []string{v.Namespace + "/" + v.Name, v.Kind, fmt.Sprint(v.Priority), v.Target, fmt.Sprint(v.Replicas), name})
			evicted += int64(v.Replicas)
		}
		if d.Outcome == openapi.Unschedulable {
			refusals = append(refusals, []string{name, commonestRejection(d.Rejected), d.Reason})
		}
	}
	for _, table := range [][][]string{placements, victims, refusals, usageRows(result.Targets, wide)} {
		if len(table) == 1 {
			continue
		}
		if err := printRows(w, table); err != nil {
			return err
		}
		fmt.Fprintln(w)
	}
	if len(result.Decisions) == 0 {
		fmt.Fprintln(w, nothingDecided)
	}
	pending, refused := len(result.Decisions), len(refusals)-1
	_, err := fmt.Fprintf(w, "pending: %d, placed: %d, unschedulable: %d, replicas evicted: %d\n", pending, pending-refused, refused, evicted)
	return err
}

func commonestRejection(rejected []openapi.Rejection) string {
	commonest, counts := "-", map[string]int{}
	for _, r := range rejected {
		counts[r.Reason]++
		if counts[r.Reason] > counts[commonest] {
			commonest = r.Reason
		}
	}
	return commonest
}

func placementCell(assignments []openapi.Assignment, wide bool) string {
	if len(assignments) == 0 {
		return "<none>"
	}
	var parts []string
	for i, a := range assignments {
		if i == maxPlacementList && !wide {
			return fmt.Sprintf("%s and %d more", strings.Join(parts, ","), len(assignments)-i)
		}
		parts = append(parts, fmt.Sprintf("%s=%d", a.Target, a.Replicas))
	}
	return strings.Join(parts, ",")
}

// usageRows has a column for each resource that some target has.
func usageRows(targets []simulate.Usage, wide bool) [][]string {
	total := simulate.Usage{Name: fmt.Sprintf("(all %d)", len(targets))}
	for _, t := range targets {
		total.Allocatable, total.Used = total.Allocatable.Add(t.Allocatable), total.Used.Add(t.Used)
	}
	switch {
	case len(targets) > maxUsageRows && !wide:
		targets = []simulate.Usage{total}
	case len(targets) > 1:
		targets = append(targets[:len(targets):len(targets)], total)
	}
	rows := [][]string{{"TARGET"}}
	for _, t := range targets {
		rows = append(rows, []string{t.Name})
	}
	for resource, amount := range total.Allocatable.All() {
		if amount == 0 {
			continue
		}
		rows[0] = append(rows[0], strings.ToUpper(resource))
		for i, t := range targets {
			rows[i+1] = append(rows[i+1], usageCell(t, resource))
		}
	}
	return rows
}

func usageCell(t simulate.Usage, resource string) string {
	allocatable := t.Allocatable.Get(resource)
	if allocatable == 0 {
		return "-"
	}
	percent := 100 * float64(t.Used.Get(resource)) / float64(allocatable)
	return fmt.Sprintf("%s/%s (%.0f%%)", amountCell(t.Used, resource), amountCell(t.Allocatable, resource), percent)
}

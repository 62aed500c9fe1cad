package app

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/internal/manifest/objects"
	"github.com/berth/berth/openapi"
)

// wantedSlots is a reservation as the files describe it, before the flags are applied.
type wantedSlots struct {
	workload *openapi.Workload
	objects.Slots
	// object names what the slots are for, and part the pod template if that has several.
	object, part string
}

// readWanted returns the reservations that the files ask for. Without a file there is one, which is empty.
func (o *reserveOptions) readWanted(cmd *cobra.Command) (wanted []wantedSlots, err error) {
	// A script may pass -f "$FILE" with an empty variable, and mean no file.
	o.files = slices.DeleteFunc(o.files, func(file string) bool { return file == "" })
	if len(o.files) == 0 {
		return []wantedSlots{{workload: &openapi.Workload{}}}, nil
	}
	documents, err := readDocuments(cmd, o.files)
	if err != nil {
		return nil, err
	}
	files := strings.Join(o.files, ", ")
	if !slices.ContainsFunc(documents, func(d manifest.Document) bool { return !objects.IsWorkload(d) }) {
		if len(documents) != 1 {
			return nil, fmt.Errorf("%s has %d objects, and reserve takes one workload", files, len(documents))
		}
		workload, err := objects.DecodeWorkload(documents[0])
		return []wantedSlots{{workload: workload}}, err
	}
	set, err := readObjects(cmd, documents, objects.Options{Purpose: objects.ToReserve, Namespace: o.namespace})
	if err != nil {
		return nil, err
	}
	if len(set.Pending) == 0 {
		return nil, fmt.Errorf("%s: %s", files, nothingWaits)
	}
	for _, p := range set.Pending {
		if err := admissionError(p); err != nil {
			return nil, err
		}
		objects.Charge(p)
		wanted = append(wanted, slotsFor(p))
	}
	return wanted, nil
}

// slotsFor returns the reservation that has room for a workload's pods. It has the name that they claim, if they claim one.
func slotsFor(p objects.Pending) wantedSlots {
	w := p.Workload
	name, part, _ := strings.Cut(w.Name, ":")
	stated := p.Subject.Workload
	if stated == nil {
		name, stated = strings.TrimSuffix(name, "-"+strings.ToLower(w.Resource.Kind)), workloadOfBinding(w)
	}
	wanted := wantedSlots{workload: stated, Slots: *cmp.Or(p.Slots, &objects.Slots{}), object: w.Kind + " " + w.Namespace + "/" + name, part: part}
	if w.Kind == openapi.DefaultKind && p.Slots == nil {
		return wanted
	}
	// How the pods behave once they run is no part of their slots. A pod preempts by default, but a command that only reserves should not.
	wanted.workload = &openapi.Workload{
		ID:       openapi.ID{Namespace: w.Namespace, Name: cmp.Or(w.Claim, wanted.named(name))},
		Priority: w.Priority, PriorityClassName: w.PriorityClassName, PreemptionPolicy: corev1.PreemptNever,
		Replicas: stated.Replicas, Requests: stated.Requests, NodeRules: stated.NodeRules, Components: stated.Components,
		Placement: stated.Placement, Topology: stated.Topology,
	}
	return wanted
}

func workloadOfBinding(w *fleet.Workload) *openapi.Workload {
	stated := &openapi.Workload{Placement: w.Placement}
	for _, c := range w.Components {
		rules := openapi.NodeRules{NodeSelector: c.NodeSelector, NodeAffinity: openapi.NodeAffinity{Required: c.NodeAffinity}, Tolerations: c.Tolerations}
		if c.Name == "" {
			stated.Replicas, stated.Requests, stated.NodeRules = new(w.Replicas), c.Requests, rules
		} else {
			stated.Components = append(stated.Components, openapi.Component{Name: c.Name, Replicas: new(c.Replicas), Requests: c.Requests, NodeRules: rules})
		}
	}
	return stated
}

// named returns a name that pods can have as a label, such as train-worker.
func (w wantedSlots) named(name string) string {
	if w.part == "" {
		return name
	}
	return name + "-" + w.part
}

// lifetime returns how long the file wants the slots for, in whole seconds from their start, or 0 if it does not say.
func (w wantedSlots) lifetime(now time.Time) time.Duration {
	switch {
	case w.ExpiresAt.IsZero():
		return 0
	case w.StartsAt.After(now):
		now = w.StartsAt
	}
	return (w.ExpiresAt.Sub(now) + time.Second - 1).Truncate(time.Second)
}

// checkSeveral refuses the flags and names that make sense for one reservation only.
func checkSeveral(cmd *cobra.Command, args []string, wanted []wantedSlots) error {
	isOther := func(w wantedSlots) bool { return w.object != wanted[0].object }
	switch {
	case len(wanted) == 1:
	case cmd.Flags().Changed("replicas") || cmd.Flags().Changed("requests"):
		return fmt.Errorf("--replicas and --requests are for one reservation, and the files make %d", len(wanted))
	case len(args) > 0 && slices.ContainsFunc(wanted, isOther):
		return errors.New("NAME is for one workload, and the files have several")
	}
	return nil
}

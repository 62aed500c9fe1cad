package devices

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
)

// Inventory is a cluster's classes, slices and claims. Its updates must not run at the same time as any other call.
type Inventory struct {
	classes map[string]*Class
	// programs has the compiled selectors of each class.
	programs map[string][]cel.CompilationResult
	slices   map[string]*Slice
	pools    map[poolID]sets.Set[*Slice]
	claims   map[types.NamespacedName]*Claim

	// onNode has the devices of each pool's newest generation, by node. Those on no one node are left out.
	onNode map[string]map[deviceID]*device
	// selections counts those devices by the classes that select them, joined with commas.
	selections map[string]int
	// remote counts, by class, those that are on no one node.
	remote map[string]int
	// listed counts, by extended resource, the nodes that have some of it in their own allocatable.
	listed map[string]int
	hidden bool

	names *Names
	// changed has the nodes whose count may have changed since the last [Inventory.Changes], and "" for all.
	changed sets.Set[string]
}

// NewInventory returns the inventory of a cluster without DRA.
func NewInventory() *Inventory {
	return &Inventory{
		classes: map[string]*Class{}, programs: map[string][]cel.CompilationResult{}, slices: map[string]*Slice{},
		pools: map[poolID]sets.Set[*Slice]{}, claims: map[types.NamespacedName]*Claim{}, onNode: map[string]map[deviceID]*device{},
		selections: map[string]int{}, remote: map[string]int{}, listed: map[string]int{}, names: &Names{}, changed: sets.New[string](),
	}
}

// Changes returns the nodes that must be counted again since the last call, or that all must.
func (v *Inventory) Changes() (nodes []string, all bool) {
	nodes, all = v.changed.UnsortedList(), v.changed.Has("")
	clear(v.changed)
	return nodes, all
}

// SetHidden says whether the cluster may have devices that berth is not allowed to see.
func (v *Inventory) SetHidden(hidden bool) {
	if v.hidden != hidden {
		v.hidden = hidden
		v.changed.Insert("")
		v.deriveNames()
	}
}

// UpdateClasses takes in a change. With reset, put is all there is.
func (v *Inventory) UpdateClasses(reset bool, put, deleted []*Class) {
	old := maps.Clone(v.classes)
	if reset {
		clear(v.classes)
	}
	for _, class := range put {
		v.classes[class.name] = class
	}
	for _, class := range deleted {
		delete(v.classes, class.name)
	}
	if len(old)+len(v.classes) == 0 {
		return
	}
	// Selectors are slow to run, so only those of new and changed classes are.
	var outdated []string
	for name := range sets.KeySet(old).Union(sets.KeySet(v.classes)) {
		was, is := old[name], v.classes[name]
		if was != nil && is != nil && slices.Equal(was.selectors, is.selectors) {
			continue
		}
		outdated = append(outdated, name)
		delete(v.programs, name)
		if is != nil {
			v.programs[name] = compile(is.selectors)
		}
	}
	for pool, members := range v.pools {
		v.indexPool(pool, -1)
		for slice := range members {
			v.classify(slice, outdated)
		}
		v.indexPool(pool, 1)
	}
	v.changed.Insert("")
	v.deriveNames()
}

func compile(selectors []string) []cel.CompilationResult {
	compiler := cel.GetCompiler(cel.Features{EnableConsumableCapacity: true, EnableListTypeAttributes: true})
	programs := make([]cel.CompilationResult, len(selectors))
	for i, expression := range selectors {
		programs[i] = compiler.CompileCELExpression(expression, cel.Options{DisableCostEstimation: true})
	}
	return programs
}

// CheckSelector returns the reason why a CEL expression does not compile, if it does not.
func CheckSelector(expression string) error {
	if err := compile([]string{expression})[0].Error; err != nil {
		return err
	}
	return nil
}

// classify works out anew whether some classes select a slice's devices.
func (v *Inventory) classify(slice *Slice, classes []string) {
	outdated := func(class string) bool { return slices.Contains(classes, class) }
	for _, d := range slice.devices {
		d.classes, d.unsure = slices.DeleteFunc(d.classes, outdated), slices.DeleteFunc(d.unsure, outdated)
		for _, class := range classes {
			if v.classes[class] == nil {
				continue
			}
			selected, sure := selects(v.programs[class], d)
			if selected {
				d.classes = append(d.classes, class)
			}
			if !sure {
				d.unsure = append(d.unsure, class)
			}
		}
		slices.Sort(d.classes)
	}
}

// selects runs selectors in order, as the scheduler does. One that fails here may work in a newer scheduler.
func selects(programs []cel.CompilationResult, d *device) (selected, sure bool) {
	for _, program := range programs {
		if program.Error != nil {
			return true, false
		}
		// The program's cost limit bounds its time.
		matches, _, err := program.DeviceMatches(context.Background(), d.input)
		if err != nil {
			return true, false
		}
		if !matches {
			return false, true
		}
	}
	return true, true
}

// UpdateSlices takes in a change. With reset, put is all there is.
func (v *Inventory) UpdateSlices(reset bool, put, deleted []*Slice) {
	if reset {
		deleted = slices.Collect(maps.Values(v.slices))
	}
	for _, slice := range deleted {
		v.removeSlice(slice.name)
	}
	classes := slices.Collect(maps.Keys(v.classes))
	for _, slice := range put {
		v.removeSlice(slice.name)
		v.classify(slice, classes)
		v.indexPool(slice.pool, -1)
		if v.pools[slice.pool] == nil {
			v.pools[slice.pool] = sets.New[*Slice]()
		}
		v.slices[slice.name] = slice
		v.pools[slice.pool].Insert(slice)
		v.indexPool(slice.pool, 1)
	}
	v.deriveNames()
}

func (v *Inventory) removeSlice(name string) {
	slice := v.slices[name]
	if slice == nil {
		return
	}
	v.indexPool(slice.pool, -1)
	delete(v.slices, name)
	v.pools[slice.pool].Delete(slice)
	v.indexPool(slice.pool, 1)
	if len(v.pools[slice.pool]) == 0 {
		delete(v.pools, slice.pool)
	}
}

// indexPool adds a pool's devices to the indexes, or with a sign of -1 takes them out. A driver that
// rewrites a pool raises its generation, and the scheduler then disregards the slices that are still older.
func (v *Inventory) indexPool(pool poolID, sign int) {
	members := v.pools[pool].UnsortedList()
	slices.SortFunc(members, func(a, b *Slice) int {
		return cmp.Or(cmp.Compare(b.generation, a.generation), strings.Compare(a.name, b.name))
	})
	for _, slice := range members {
		if slice.generation != members[0].generation {
			break
		}
		for _, d := range slice.devices {
			v.indexDevice(d, sign)
		}
	}
}

func (v *Inventory) indexDevice(d *device, sign int) {
	v.changed.Insert(d.node)
	tally(v.selections, strings.Join(d.classes, ","), sign)
	if d.node == "" {
		for _, class := range d.classes {
			tally(v.remote, class, sign)
		}
		return
	}
	if v.onNode[d.node] == nil {
		v.onNode[d.node] = map[deviceID]*device{}
	}
	if sign > 0 {
		v.onNode[d.node][d.id] = d
	} else {
		delete(v.onNode[d.node], d.id)
	}
	if len(v.onNode[d.node]) == 0 {
		delete(v.onNode, d.node)
	}
}

// tally changes a count, and keeps no count of 0.
func tally(counts map[string]int, key string, change int) {
	counts[key] += change
	if counts[key] == 0 {
		delete(counts, key)
	}
}

// UpdateClaims takes in a change. With reset, put is all there is. It returns the pods that the
// changed claims were or are reserved for, whose nodes must be counted again.
func (v *Inventory) UpdateClaims(reset bool, put, deleted []*Claim) (pods []types.NamespacedName) {
	if reset {
		deleted = slices.Collect(maps.Values(v.claims))
	}
	noteConsumers := func(claim *Claim) {
		for _, name := range valueOf(claim).consumers {
			pods = append(pods, types.NamespacedName{Namespace: claim.key.Namespace, Name: name})
		}
	}
	for _, claim := range deleted {
		noteConsumers(v.claims[claim.key])
		delete(v.claims, claim.key)
	}
	for _, claim := range put {
		noteConsumers(v.claims[claim.key])
		noteConsumers(claim)
		v.claims[claim.key] = claim
	}
	return pods
}

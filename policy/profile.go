package policy

import (
	"errors"
	"fmt"
	"slices"
)

// MaxWeight is the highest weight of a score plugin.
const MaxWeight = 100

// Profile is an ordered set of plugins. It is safe for concurrent use.
type Profile struct {
	preFilters  []PreFilterPlugin
	filters     []FilterPlugin
	postFilters []PostFilterPlugin
	preScores   []PreScorePlugin
	scorers     []scorer
	reservers   []ReservePlugin
	preferRoom  bool
}

type scorer struct {
	ScorePlugin
	weight int64
}

// Member is a plugin within a profile.
type Member struct {
	Plugin Plugin
	// Weight applies to score plugins, from 1 to [MaxWeight]. 0 means 1.
	Weight int64
}

// NewProfile makes a profile that runs each hook in the order of the members.
// [Capacity] must be among them, since the other steps read what it measures.
func NewProfile(members ...Member) (*Profile, error) {
	p := &Profile{}
	var names []string
	for _, m := range members {
		name := m.Plugin.Name()
		if slices.Contains(names, name) {
			return nil, fmt.Errorf("plugin %q is listed twice", name)
		}
		if err := p.add(m); err != nil {
			return nil, fmt.Errorf("plugin %q: %w", name, err)
		}
		names = append(names, name)
	}
	capacityIndex := slices.IndexFunc(p.preFilters, func(plugin PreFilterPlugin) bool { return plugin.Name() == capacityName })
	if capacityIndex < 0 {
		return nil, fmt.Errorf("plugin %q is required", capacityName)
	}
	// It goes first, so that every other PreFilter can read the room too.
	first := p.preFilters[capacityIndex]
	p.preFilters = slices.Insert(slices.Delete(p.preFilters, capacityIndex, capacityIndex+1), 0, first)
	return p, nil
}

// PreferringRoom returns a profile that, like Karmada, aggregates replicas on the
// roomiest target rather than on the best-scored one that takes them all.
func (p *Profile) PreferringRoom() *Profile {
	roomiest := *p
	roomiest.preferRoom = true
	return &roomiest
}

func (p *Profile) add(m Member) error {
	plugin, scores := m.Plugin.(ScorePlugin)
	switch {
	case m.Weight < 0 || m.Weight > MaxWeight:
		return fmt.Errorf("weight %d is not between 1 and %d", m.Weight, MaxWeight)
	case m.Weight != 0 && !scores:
		return errors.New("it has a weight, but does not score")
	case scores:
		p.scorers = append(p.scorers, scorer{plugin, max(1, m.Weight)})
	}
	hooked := []bool{
		scores, addHook(&p.preFilters, m.Plugin), addHook(&p.filters, m.Plugin), addHook(&p.postFilters, m.Plugin),
		addHook(&p.preScores, m.Plugin), addHook(&p.reservers, m.Plugin),
	}
	if !slices.Contains(hooked, true) {
		return errors.New("it implements no hook")
	}
	return nil
}

func addHook[Hook Plugin](hooks *[]Hook, plugin Plugin) bool {
	hook, implements := plugin.(Hook)
	if implements {
		*hooks = append(*hooks, hook)
	}
	return implements
}

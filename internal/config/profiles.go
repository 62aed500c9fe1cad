// Package config builds the policy profiles, from the built-in ones and the --config file.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/openapi"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/preemption"
)

const (
	preemptionName    = "preemption"
	fragmentationName = "fragmentation"
	bestScored        = "bestScored"
	roomiest          = "roomiest"
)

// Options are what profiles are built from.
type Options struct {
	// File is optional.
	File string
	// Plugins are those of the program that imports berth.
	Plugins []policy.Factory
	// NoPreemption takes the preemption plugin out of every profile.
	NoPreemption bool
	// Preemption holds the defaults of its arguments.
	Preemption preemption.Options
}

type file struct {
	Profiles []profile `json:"profiles"`
}

type profile struct {
	Name string `json:"name"`
	// Extends defaults to the built-in profile of the same name, else to "default".
	Extends   string `json:"extends"`
	Aggregate string `json:"aggregate"`
	// Disabled are taken out of the extended profile, before Plugins are added or changed.
	Disabled []string `json:"disabled"`
	Plugins  []plugin `json:"plugins"`
}

type plugin struct {
	Name   string         `json:"name"`
	Weight *int64         `json:"weight"`
	Args   jsontext.Value `json:"args"`
	// at is its key in the file, such as "profiles[0].plugins[2]".
	at string
}

func (b *builder) builtIn() []profile {
	named := func(names ...string) (plugins []plugin) {
		for _, name := range names {
			plugins = append(plugins, plugin{Name: name})
		}
		return plugins
	}
	shared := named("cluster-eviction", "api-enablement", "cluster-affinity", "spread-properties", "taints", "node-affinity",
		"workload-affinity", "workload-anti-affinity", "advance-slots", "capacity", "quota", preemptionName)
	// Locality outweighs the two scores of room together, so that a workload does not wander.
	byRoom := append(named("least-allocated", "available-replicas"), plugin{Name: "locality", Weight: new(int64(3))})
	if !slices.ContainsFunc(b.Plugins, isFragmentation) {
		// The best target leads the others by 50 in this score, so its weight outweighs the two scores of room too.
		byRoom = append(byRoom, plugin{Name: fragmentationName, Weight: new(int64(5))})
	}
	return []profile{
		{Name: "default", Aggregate: bestScored, Plugins: slices.Concat(shared, byRoom)},
		{Name: "karmada", Aggregate: roomiest, Plugins: slices.Concat(shared, named("locality"))},
	}
}

// keyError is a fault in the value at a key of the file.
type keyError struct{ key, cause string }

func (e *keyError) Error() string { return e.key + ": " + e.cause }

func notOneOf(key, value string, choices []string) error {
	return &keyError{key, fmt.Sprintf("%.80q is not one of %s", value, strings.Join(choices, ", "))}
}

// Profiles returns the built-in profiles and those of the file, by name.
func Profiles(o Options) (map[string]*policy.Profile, error) {
	// A program may have had a plugin of this name before berth did. Its own then takes the place of berth's.
	ownFragmentation := slices.ContainsFunc(o.Plugins, isFragmentation)
	provided := slices.DeleteFunc(policy.Factories(), func(f policy.Factory) bool { return ownFragmentation && isFragmentation(f) })
	b := builder{Options: o, factories: slices.Concat(provided, []policy.Factory{preemptionFactory(o.Preemption)}, o.Plugins)}
	for _, f := range b.factories {
		if slices.Contains(b.names, f.Name()) {
			return nil, fmt.Errorf("two plugins are named %q", f.Name())
		}
		b.names = append(b.names, f.Name())
	}
	if o.File == "" {
		return b.build(nil)
	}
	documents, err := manifest.Read(o.File)
	switch {
	case err != nil:
		return nil, err
	case len(documents) == 0:
		return b.build(nil)
	case len(documents) > 1:
		return nil, fmt.Errorf("%s: the configuration must be one document", documents[1].Place(""))
	}
	var content file
	var profiles map[string]*policy.Profile
	err = decode(documents[0].JSON, &content, "")
	if err == nil {
		profiles, err = b.build(content.Profiles)
	}
	if fault, ok := errors.AsType[*keyError](err); ok {
		return nil, fmt.Errorf("%s: %w", documents[0].Place(fault.key), err)
	}
	return profiles, err
}

func isFragmentation(f policy.Factory) bool { return f.Name() == fragmentationName }

type builder struct {
	Options
	factories []policy.Factory
	names     []string
}

func (b *builder) build(stated []profile) (map[string]*policy.Profile, error) {
	resolved, profiles := b.builtIn(), map[string]*policy.Profile{}
	for i, p := range stated {
		at := fmt.Sprintf("profiles[%d]", i)
		if p.Name == "" || profiles[p.Name] != nil {
			return nil, &keyError{at + ".name", "every profile needs a name of its own"}
		}
		if fault, bad := errors.AsType[*openapi.FieldError](openapi.Validate(&openapi.ID{Name: p.Name})); bad {
			return nil, &keyError{at + ".name", fault.Reason} // no request could name it
		}
		merged, err := b.resolve(at, p, resolved)
		if err == nil {
			profiles[p.Name], err = b.assemble(at, merged)
		}
		if err != nil {
			return nil, err
		}
		resolved = append(slices.DeleteFunc(resolved, func(o profile) bool { return o.Name == p.Name }), merged)
	}
	for _, p := range resolved {
		if profiles[p.Name] == nil {
			var err error
			profiles[p.Name], err = b.assemble("", p)
			if err != nil {
				return nil, err
			}
		}
	}
	return profiles, nil
}

// resolve applies a profile to the one that it extends, which is built in or comes earlier.
func (b *builder) resolve(at string, p profile, known []profile) (profile, error) {
	names := make([]string, len(known))
	for i := range known {
		names[i] = known[i].Name
	}
	if p.Extends == "" && slices.Contains(names, p.Name) {
		p.Extends = p.Name
	}
	base := slices.Index(names, cmp.Or(p.Extends, "default"))
	if base < 0 {
		return p, notOneOf(at+".extends", p.Extends, names)
	}
	merged := profile{Name: p.Name, Aggregate: cmp.Or(p.Aggregate, known[base].Aggregate), Plugins: slices.Clone(known[base].Plugins)}
	if merged.Aggregate != bestScored && merged.Aggregate != roomiest {
		return p, notOneOf(at+".aggregate", p.Aggregate, []string{bestScored, roomiest})
	}
	for i, name := range p.Disabled {
		if name != "*" && !slices.Contains(b.names, name) {
			return p, notOneOf(fmt.Sprintf("%s.disabled[%d]", at, i), name, append(slices.Sorted(slices.Values(b.names)), "*"))
		}
		merged.Plugins = slices.DeleteFunc(merged.Plugins, func(o plugin) bool { return name == "*" || o.Name == name })
	}
	for i, stated := range p.Plugins {
		stated.at = fmt.Sprintf("%s.plugins[%d]", at, i)
		sameName := func(o plugin) bool { return o.Name == stated.Name }
		switch j := slices.IndexFunc(merged.Plugins, sameName); {
		case !slices.Contains(b.names, stated.Name):
			return p, notOneOf(stated.at+".name", stated.Name, slices.Sorted(slices.Values(b.names)))
		case slices.ContainsFunc(p.Plugins[:i], sameName):
			return p, &keyError{stated.at + ".name", fmt.Sprintf("%q is listed twice", stated.Name)}
		case j < 0:
			merged.Plugins = append(merged.Plugins, stated)
		default:
			stated.Weight = cmp.Or(stated.Weight, merged.Plugins[j].Weight)
			if stated.Args == nil {
				stated.Args = merged.Plugins[j].Args
			}
			merged.Plugins[j] = stated
		}
	}
	return merged, nil
}

func (b *builder) assemble(at string, p profile) (*policy.Profile, error) {
	var members []policy.Member
	var statesScores bool
	for _, stated := range p.Plugins {
		member, err := b.member(stated)
		if err != nil {
			return nil, err
		}
		if stated.Name != preemptionName || !b.NoPreemption {
			members = append(members, member)
		}
		_, scores := member.Plugin.(policy.ScorePlugin)
		statesScores = statesScores || scores && stated.at != ""
	}
	// The built-in fragmentation score would overrule the ones that the file has chosen.
	isInherited := slices.ContainsFunc(p.Plugins, func(o plugin) bool { return o.Name == fragmentationName && o.at == "" })
	if statesScores && isInherited {
		members = slices.DeleteFunc(members, func(m policy.Member) bool { return m.Plugin.Name() == fragmentationName })
	}
	built, err := policy.NewProfile(members...)
	if err != nil {
		return nil, &keyError{at, err.Error()}
	}
	if p.Aggregate == roomiest {
		built = built.PreferringRoom()
	}
	return built, nil
}

func (b *builder) member(stated plugin) (policy.Member, error) {
	instance, err := b.factories[slices.Index(b.names, stated.Name)].New(func(args any) error { return decode(stated.Args, args, stated.at+".args") })
	if _, located := errors.AsType[*keyError](err); err != nil && !located {
		err = argumentError(stated.at+".args", stated.Args, err)
	}
	if err == nil && (instance == nil || instance.Name() != stated.Name) {
		err = &keyError{stated.at + ".name", fmt.Sprintf("the factory %q must make a plugin of that name", stated.Name)}
	}
	if err != nil || stated.Weight == nil {
		return policy.Member{Plugin: instance}, err
	}
	if _, scores := instance.(policy.ScorePlugin); !scores {
		return policy.Member{}, &keyError{stated.at + ".weight", fmt.Sprintf("%q does not score, and so takes no weight", stated.Name)}
	}
	if *stated.Weight < 1 || *stated.Weight > policy.MaxWeight {
		return policy.Member{}, &keyError{stated.at + ".weight", fmt.Sprintf("%d is not between 1 and %d", *stated.Weight, policy.MaxWeight)}
	}
	return policy.Member{Plugin: instance, Weight: *stated.Weight}, nil
}

type preemptionArgs struct {
	ViolateBudgets    *bool  `json:"violateBudgets"`
	MinRuntimeSeconds *int32 `json:"minRuntimeSeconds"`
	Steps             *int64 `json:"steps"`
}

func preemptionFactory(defaults preemption.Options) policy.Factory {
	return policy.NewFactory(preemptionName, func(args preemptionArgs) (policy.Plugin, error) {
		options := defaults
		if args.ViolateBudgets != nil {
			options.ViolateBudgets = *args.ViolateBudgets
		}
		if args.MinRuntimeSeconds != nil {
			options.MinRuntime = time.Duration(*args.MinRuntimeSeconds) * time.Second
			if options.MinRuntime < 0 {
				return nil, errors.New("minRuntimeSeconds: must not be negative")
			}
		}
		if args.Steps != nil {
			options.Steps = *args.Steps
			if options.Steps < 1 {
				return nil, errors.New("steps: must be at least 1")
			}
		}
		return preemption.New(options), nil
	})
}

package policy

// Factory makes a plugin that a profile in the configuration file names.
type Factory struct {
	name  string
	build func(decode Decoder) (Plugin, error)
}

// Decoder fills a pointer to a plugin's arguments from the configuration.
type Decoder func(args any) error

// NewFactory returns a factory whose arguments are read as JSON into an Args, a
// struct. Unknown keys are refused. An error from build stops start-up.
func NewFactory[Args any](name string, build func(Args) (Plugin, error)) Factory {
	return Factory{name, func(decode Decoder) (Plugin, error) {
		var args Args
		if err := decode(&args); err != nil {
			return nil, err
		}
		return build(args)
	}}
}

// Name returns the name of the plugin.
func (f Factory) Name() string { return f.name }

// New makes the plugin.
func (f Factory) New(decode Decoder) (Plugin, error) { return f.build(decode) }

// Factories returns those of this package's plugins.
func Factories() []Factory {
	var factories []Factory
	for _, plugin := range []Plugin{
		clusterEviction(), apiEnablement(), clusterAffinity{}, spreadProperties(), Taints(), NodeAffinity(),
		workloadAffinity(), workloadAntiAffinity(), AdvanceSlots(), Capacity(), Quota(), locality{}, AvailableReplicas(),
		fragmentation{},
	} {
		factories = append(factories, NewFactory(plugin.Name(), func(struct{}) (Plugin, error) { return plugin, nil }))
	}
	for _, plugin := range []allocationScore{leastAllocated, mostAllocated} {
		factories = append(factories, NewFactory(plugin.name, plugin.configured))
	}
	return factories
}

package metadata

import (
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
)

// Step is something for the operator to do next.
type Step struct {
	Text  string   `json:"text"`
	Lines []string `json:"lines"` // commands or settings, to be copied
}

func (p *Plan) steps() (steps []Step) {
	add := func(text string, lines ...string) { steps = append(steps, Step{text, lines}) }
	if p.onlyBroker() {
		add("Start this broker once the new controllers have a leader. Leave its " + logName + " as it is.")
		return steps
	}
	add("Fence the old controllers: stop them, and move their data or block their network. The new epoch does not keep them out.")
	if slices.ContainsFunc(p.brokers, func(s *Survivor) bool { return s.ZooKeeper }) {
		add(
			"Stop ZooKeeper, and leave it stopped. On each broker set process.roles=broker, node.id to its broker.id, and controller.listener.names, and remove zookeeper.connect.",
		)
	}
	if text, needed := p.otherNodesStep(); needed {
		add(text,
			ui.ShellLine("kdir", "metadata", "backup", "--server-properties", p.target.Static.Path, "--to", "recovered.kdir"),
			"kdir metadata recover --server-properties THAT_NODES_FILE --from recovered.kdir")
	}
	add(p.settingsStep(), p.quorumSetting())
	add(
		"Check that Kafka's user owns " + p.home.Path + ". Start every new controller, and format none: an empty one can win the election.",
	)
	add(`Wait until this names a leader. The log line "Kafka Server started" does not show that.`,
		ui.ShellLine("kafka-metadata-quorum.sh", "--bootstrap-controller", p.Voters[0].address(), "describe", "--status"))
	add(
		"Start the brokers, and restart any whose settings changed. Leave their " + logName + " as it is: each replaces its own, and an emptied one can make it rename partitions to -stray.",
	)
	if len(p.options.LostBrokers) > 0 {
		add(
			"Replace " + brokersText(
				p.options.LostBrokers,
			) + " with empty nodes of the same ids. Until then, acks=all fails wherever too few replicas are left.",
		)
	}
	if len(p.WithoutConfigs) > 0 {
		add(
			"Give each topic without configs its own again, cleanup.policy first. Until then it keeps every record, so watch the disks.",
			"kdir configs alter --bootstrap-server HOST:PORT --topic NAME --add-config KEY=VALUE",
		)
	}
	if p.Rebuilt {
		add("Create the ACLs, SCRAM users, quotas and dynamic broker configs again, and raise the features to your release.",
			"kafka-features.sh --bootstrap-server HOST:PORT upgrade --release-version X.Y")
	}
	return steps
}

func (p *Plan) otherNodesStep() (text string, needed bool) {
	var controllers, brokers []int32
	for _, v := range p.Voters {
		if v.ID != p.NodeID {
			controllers = append(controllers, v.ID)
		}
	}
	for _, f := range p.Directories {
		if f.Elsewhere {
			brokers = append(brokers, f.Broker)
		}
	}
	var parts []string
	if len(controllers) > 0 {
		parts = append(
			parts,
			fmt.Sprintf("Give %s %s the same snapshot; each must report offset %d.",
				ui.Plural(len(controllers), "controller"), strings.Join(ui.Ints(controllers), ", "), p.Snapshot.Offset),
		)
	}
	if len(brokers) > 0 {
		parts = append(
			parts,
			fmt.Sprintf("Fix the directories of %s, which would otherwise lead with empty logs or lose records.",
				brokersText(brokers)),
		)
	}
	const where = "Run the first line here, and the second on each of those nodes while it is stopped."
	return strings.Join(append(parts, where), " "), len(parts) > 0
}

func (p *Plan) settingsStep() string {
	text := "Name all new controllers in the server.properties of every controller and broker"
	if p.Quorum == dynamicQuorum {
		text += ", and remove " + keyVoters
	}
	var wrong []int32
	for _, s := range append(slices.Clip(p.brokers), p.own) {
		if s.Settings != nil && !p.findsQuorum(s.Settings) && !slices.Contains(wrong, s.NodeID) {
			wrong = append(wrong, s.NodeID)
		}
	}
	if slices.Sort(wrong); len(wrong) > 0 {
		return fmt.Sprintf("%s. It is not so yet on %s %s.", text, ui.Plural(len(wrong), "node"),
			strings.Join(ui.Ints(wrong), ", "))
	}
	return text + "."
}

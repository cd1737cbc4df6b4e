package admin

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
)

// PrintKafka prints as kafka-topics --list does.
func (l *TopicList) PrintKafka(w io.Writer) {
	names := make([]string, len(l.Topics))
	for i, topic := range l.Topics {
		names[i] = ui.Escape(topic.Name)
	}
	fmt.Fprintln(w, strings.Join(names, "\n"))
}

// PrintKafka prints as kafka-topics --describe does.
func (r *TopicDescriptions) PrintKafka(w io.Writer) {
	for _, topic := range r.Topics {
		if !r.narrowed {
			topic.PrintKafkaHeader(w)
		}
		for _, p := range topic.Partitions {
			p.PrintKafka(w, topic.Name)
		}
	}
}

// KafkaOverrides returns, as key=value, the configs that a broker does not call defaults.
func (d TopicDescription) KafkaOverrides() (configs []string) {
	for _, v := range d.values {
		if v.Source == config.SourceDefault {
			continue
		}
		if c := describeConfig(v).asKafkaReports(view.TopicEntity); c.Source != config.SourceDefault {
			configs = append(configs, c.Name+"="+valueOr(c.Value, "null"))
		}
	}
	return configs
}

// PrintKafkaHeader prints the topic's own line of kafka-topics --describe.
func (d TopicDescription) PrintKafkaHeader(w io.Writer) {
	fmt.Fprintf(w, "Topic: %s", ui.Escape(d.Name))
	if d.ID != nil {
		fmt.Fprintf(w, "\tTopicId: %s", d.ID)
	}
	fmt.Fprintf(w, "\tPartitionCount: %d\tReplicationFactor: %s\tConfigs: %s\n",
		d.PartitionCount, orUnknown(d.ReplicationFactor, ui.Int), ui.Escape(strings.Join(d.KafkaOverrides(), ",")))
}

// PrintKafka prints the partition's line of kafka-topics --describe.
func (p Partition) PrintKafka(w io.Writer, topic string) {
	fmt.Fprintf(w, "\tTopic: %s\tPartition: %d", ui.Escape(topic), p.Partition)
	if p.Leader == nil {
		fmt.Fprint(w, "\tLeader: ?\tReplicas: ?\tIsr: ?")
	} else {
		fmt.Fprintf(w, "\tLeader: %s\tReplicas: %s\tIsr: %s", leaderName(*p.Leader), joinIDs(p.Replicas), joinIDs(p.ISR))
	}
	if len(p.Adding)+len(p.Removing) > 0 {
		fmt.Fprintf(w, "\tAdding Replicas: %s\tRemoving Replicas: %s", joinIDs(p.Adding), joinIDs(p.Removing))
	}
	fmt.Fprintf(w, "\tElr: %s\tLastKnownElr: %s\n", idsOrNA(p.ELR), idsOrNA(p.LastKnownELR))
}

func idsOrNA(ids []int32) string {
	if ids == nil {
		return "N/A"
	}
	return joinIDs(ids)
}

// PrintKafka prints as kafka-configs --describe does.
func (r *ConfigDescriptions) PrintKafka(w io.Writer) {
	for _, entity := range r.Entities {
		switch {
		case entity.Entity == view.ClusterDefault:
			fmt.Fprintln(w, "Default configs for brokers in the cluster are:")
		case r.all:
			fmt.Fprintf(w, "All configs for %s are:\n", ui.Escape(entity.String()))
		default:
			fmt.Fprintf(w, "Dynamic configs for %s are:\n", ui.Escape(entity.String()))
		}
		for _, c := range entity.Configs {
			var synonyms []string
			for _, s := range c.asKafkaReports(entity.Type).Synonyms {
				synonyms = append(synonyms, fmt.Sprintf("%s:%s=%s", s.Source, s.Name, valueOr(s.Value, "null")))
			}
			line := fmt.Sprintf("  %s=%s sensitive=%t synonyms={%s}", c.Name, valueOr(c.Value, "null"), c.Sensitive,
				strings.Join(synonyms, ", "))
			fmt.Fprintln(w, ui.Escape(line))
		}
	}
}

// asKafkaReports repeats a quirk of Kafka's ConfigHelper: it lists a topic
// config's broker synonyms only from the first one under the main broker key.
// So a broker calls a retention that comes from log.retention.hours a default.
func (c ConfigDescription) asKafkaReports(kind view.EntityType) ConfigDescription {
	if kind != view.TopicEntity || len(c.Synonyms) == 0 { // without any, the source is a broker's own word
		return c
	}
	reached := false
	c.Synonyms = slices.DeleteFunc(slices.Clone(c.Synonyms), func(s SynonymDescription) bool {
		if s.Source == config.SourceTopic {
			return false
		}
		reached = reached || s.Name == config.BrokerKey(c.Name)
		return !reached
	})
	c.Source = config.SourceDefault
	if len(c.Synonyms) > 0 {
		c.Source = c.Synonyms[0].Source
	}
	return c
}

// PrintKafka prints what kafka-topics and kafka-configs print after a change.
func (p *Plan) PrintKafka(w io.Writer) {
	for _, step := range p.Steps {
		switch {
		case !step.Done:
		case step.Action == CreateTopic:
			PrintCollisionWarning(w, step.Name)
			fmt.Fprintf(w, "Created topic %s.\n", step.Name)
		case step.Action == AlterConfigs:
			printCompleted(w, step.Entity)
		}
	}
	for _, entity := range p.unaltered {
		printCompleted(w, entity)
	}
	printKafkaACLs(w, "Adding ACLs", p.ACLs)
}

// PrintCollisionWarning prints what kafka-topics --create says of a name with a dot or an underscore.
func PrintCollisionWarning(w io.Writer, topic string) {
	if strings.ContainsAny(topic, "._") {
		fmt.Fprintln(
			w,
			"WARNING: Due to limitations in metric names, topics with a period ('.') or underscore ('_') could collide. To avoid issues it is best to use either, but not both.",
		)
	}
}

func printCompleted(w io.Writer, entity view.Entity) {
	if entity == view.ClusterDefault {
		fmt.Fprintln(w, "Completed updating default config for brokers in the cluster.")
	} else {
		fmt.Fprintf(w, "Completed updating config for %s.\n", ui.Escape(entity.String()))
	}
}

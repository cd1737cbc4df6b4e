package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/advice"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// SelectTopics returns the names of the topics that a filter selects.
func SelectTopics(ctx context.Context, v *view.View, f filter.Filter, excludeInternal bool) ([]string, error) {
	names, err := v.TopicNames(ctx)
	if err = cmp.Or(err, v.CheckAbsent(ctx, f)); err != nil {
		return nil, err
	}
	names, err = f.SelectTopics(names)
	if excludeInternal {
		names = slices.DeleteFunc(names, store.IsInternal)
	}
	return names, err
}

// TopicDescriptions is the result of `topics describe`.
type TopicDescriptions struct {
	Topics []TopicDescription `json:"topics"`

	narrowed bool // to the partitions in some trouble
}

// TopicOutline is what both a list and a description say of a topic.
type TopicOutline struct {
	Name              string      `json:"name"`
	ID                *kraft.UUID `json:"id"`
	Internal          bool        `json:"internal"`
	PartitionCount    int         `json:"partition_count"`
	ReplicationFactor *int32      `json:"replication_factor"`
	SizeBytes         *int64      `json:"size_bytes"`
}

// TopicDescription is a topic with its configs. What is not known is null, or named in Unknown.
type TopicDescription struct {
	TopicOutline
	Configs    map[string]string `json:"configs"`           // set on the topic
	Inherited  map[string]string `json:"inherited_configs"` // from the broker, where not Kafka's default
	Partitions []Partition       `json:"partitions"`
	Unknown    []string          `json:"unknown"` // of "configs" and "replicas"

	values []config.Value
}

// DescribeTopics describes the named topics. Along with an error it returns what it could learn.
func DescribeTopics(ctx context.Context, v *view.View, names []string, detail view.Detail) (*TopicDescriptions, error) {
	topics, configs, err := v.TopicsWithConfigs(ctx, names, detail)
	byName := map[string]view.EntityConfigs{}
	for _, entity := range configs {
		byName[entity.Name] = entity
	}
	result := &TopicDescriptions{Topics: make([]TopicDescription, len(topics))}
	for i, topic := range topics {
		result.Topics[i] = describeTopic(topic, byName[topic.Name])
	}
	return result, err
}

func describeTopic(topic view.Topic, configs view.EntityConfigs) TopicDescription {
	d := TopicDescription{
		TopicOutline: TopicOutline{
			Name:           topic.Name,
			ID:             orNil(topic.ID.Value, topic.ID.Known),
			Internal:       store.IsInternal(topic.Name),
			PartitionCount: len(topic.Partitions),
			SizeBytes:      sizeBytes(topic),
		},
		Partitions: partitionsOf(topic),
		Configs:    map[string]string{},
		Inherited:  map[string]string{},
	}
	if factor := replicationFactor(topic); factor > 0 {
		d.ReplicationFactor = &factor
	} else {
		d.Unknown = append(d.Unknown, "replicas")
	}
	if configs.Reason != nil || len(configs.Values) == 0 {
		d.Unknown = append(d.Unknown, "configs")
		return d
	}
	d.values = configs.Values
	for _, v := range configs.Values {
		switch v.Source {
		case config.SourceDefault:
		case config.SourceTopic:
			d.Configs[v.Name] = visible(v.Name, v.Value)
		default:
			d.Inherited[v.Name] = visible(v.Name, v.Value)
		}
	}
	return d
}

// Config returns the value in force of one of the topic's configs, and whether it is known.
func (d TopicDescription) Config(name string) (config.Value, bool) {
	if at := slices.IndexFunc(d.values, func(v config.Value) bool { return v.Name == name }); at >= 0 {
		return d.values[at], true
	}
	return config.Value{}, false
}

// Print implements ui.Result.
func (r *TopicDescriptions) Print(page *ui.Page) {
	if len(r.Topics) == 0 && r.narrowed {
		page.Line("No such partitions.")
	} else if len(r.Topics) == 0 {
		page.Line("No topics.")
	}
	for _, topic := range r.Topics {
		page.Heading("%s", topic.Name)
		fields := []string{
			"Id", orUnknown(topic.ID, kraft.UUID.String),
			"Partitions", ui.Int(topic.PartitionCount),
			"Replication factor", orUnknown(topic.ReplicationFactor, ui.Int),
			"Size", orUnknown(topic.SizeBytes, units.FormatSize),
		}
		if topic.values == nil {
			fields = append(fields, "Configs", ui.Unknown.String())
		}
		page.Fields(slices.Concat(fields, configFields("Configs", topic.Configs), configFields("Inherited", topic.Inherited))...)
		page.Table(partitionTable(topic.Partitions))
		var tiers []view.PartitionTier
		for _, p := range topic.Partitions {
			if p.Tier != nil {
				tiers = append(
					tiers,
					view.PartitionTier{
						TopicPartition: store.TopicPartition{Topic: topic.Name, Partition: p.Partition},
						Tier:           p.Tier,
					},
				)
			}
		}
		advice.PrintTiers(page, tiers)
	}
}

func configFields(label string, configs map[string]string) []string {
	var fields []string
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		fields = append(fields, label, name+"="+readable(name, configs[name]))
		label = ""
	}
	return fields
}

func partitionTable(partitions []Partition) *ui.Table {
	table := ui.NewTable(
		ui.Right("PARTITION"),
		ui.Right("LEADER").Drop(3),
		ui.Left("REPLICAS").Drop(4),
		ui.Left("IN SYNC").Drop(2),
		ui.Right("LOG START"),
		ui.Right("LOG END"),
		ui.Right("SIZE"),
		ui.Left("LOG DIR").Drop(1),
	)
	for _, p := range partitions {
		replicas, inSync := ui.Unknown, ui.Unknown
		if p.Leader != nil {
			replicas, inSync = ui.Text(joinIDs(p.Replicas)), ui.Text(joinIDs(p.ISR))
		}
		table.Cells(ui.Plain, ui.Text(ui.Int(p.Partition)), cellOf(p.Leader, leaderName), replicas, inSync,
			cellOf(p.StartOffset, ui.Int), cellOf(p.EndOffset, ui.Int), cellOf(p.SizeBytes, units.FormatSize), ui.Text(p.LogDir))
	}
	return table
}

func cellOf[T any](value *T, format func(T) string) ui.Cell {
	if value == nil {
		return ui.Unknown
	}
	return ui.Text(format(*value))
}

func orUnknown[T any](value *T, format func(T) string) string { return cellOf(value, format).String() }

func leaderName(id int32) string {
	if id == kraft.NoLeader {
		return "none"
	}
	return ui.Int(id)
}

func joinIDs(ids []int32) string {
	return strings.Join(ui.Ints(ids), ",")
}

// Partition is one partition. What is not known is nil.
type Partition struct {
	Partition    int32          `json:"partition"`
	Leader       *int32         `json:"leader"` // -1 if there is none
	Replicas     []int32        `json:"replicas"`
	ISR          []int32        `json:"isr"`
	ELR          []int32        `json:"elr"`
	LastKnownELR []int32        `json:"last_known_elr"`
	Adding       []int32        `json:"adding_replicas"`
	Removing     []int32        `json:"removing_replicas"`
	StartOffset  *record.Offset `json:"log_start_offset"`
	EndOffset    *record.Offset `json:"log_end_offset"`
	SizeBytes    *int64         `json:"size_bytes"` // of one replica
	LogDir       string         `json:"log_dir,omitempty"`
	Tier         *view.Tier     `json:"tier,omitempty"`
}

// partitionsOf puts facts in the shape of the JSON, where unknown is null.
func partitionsOf(t view.Topic) (partitions []Partition) {
	for _, p := range t.Partitions {
		r := p.Replica
		shown := Partition{
			Partition:   p.Partition,
			LogDir:      r.Dir,
			Tier:        r.Tier,
			SizeBytes:   orNil(r.SizeBytes.Value, r.SizeBytes.Known),
			StartOffset: orNil(record.Offset(r.StartOffset.Value), r.StartOffset.Known),
			EndOffset:   orNil(record.Offset(r.EndOffset.Value), r.EndOffset.Known),
		}
		if state := p.State.Value; p.State.Known {
			shown.Leader = &state.Leader
			shown.Replicas = state.Replicas
			shown.ISR = state.ISR
			shown.Adding = state.Adding
			shown.Removing = state.Removing
			shown.ELR, shown.LastKnownELR = append([]int32{}, state.ELR...), append([]int32{}, state.LastKnownELR...)
		}
		partitions = append(partitions, shown)
	}
	return partitions
}

// sizeBytes adds up the sizes that are known. It is nil if none is.
func sizeBytes(t view.Topic) (total *int64) {
	for _, p := range t.Partitions {
		if size := p.Replica.SizeBytes; size.Known {
			total = new(valueOr(total, 0) + size.Value)
		}
	}
	return total
}

func orNil[T any](value T, known bool) *T {
	if !known {
		return nil
	}
	return &value
}

func valueOr[T any](known *T, otherwise T) T {
	if known == nil {
		return otherwise
	}
	return *known
}

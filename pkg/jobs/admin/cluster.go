// Package admin lists, describes and changes topics and configs. Facts come from
// the View, and planning and rendering exist once. Only validating and applying
// steps differs: [Disk] writes a node's files, and [Live] asks the controller.
package admin

import (
	"context"
	"errors"
	"time"

	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/store/kraft"
	"kdir/store/record"
)

// The View's names for what has configs, and for how much to find out, are this package's too.
type (
	Info          = view.Info
	Detail        = view.Detail
	Entity        = view.Entity
	EntityType    = view.EntityType
	EntityConfigs = view.EntityConfigs
)

// The kinds of entity, and the levels of detail.
const (
	TopicEntity, BrokerEntity = view.TopicEntity, view.BrokerEntity
	Placement, Sizes, Offsets = view.Placement, view.Sizes, view.Offsets
)

// ClusterDefault is the entity whose configs every broker inherits.
var ClusterDefault = view.ClusterDefault

// Cluster is where topics and configs are kept.
//
// Topics and Configs answer in the order asked. Beside an error they return
// whatever they did learn.
type Cluster interface {
	// View is what the answers come from, and tells whether they are whole.
	View() *view.View
	Info(ctx context.Context) (Info, error)
	// TopicNames returns every topic, internal ones too, sorted.
	TopicNames(ctx context.Context) ([]string, error)
	Topics(ctx context.Context, names []string, detail Detail) ([]Topic, error)
	// Configs returns every config of each entity, sorted, with its synonyms.
	Configs(ctx context.Context, entities []Entity) ([]EntityConfigs, error)

	// Validate says why Apply would refuse, and changes nothing. It fills in the
	// defaults that a step leaves open, and may add notes and risks to it.
	Validate(ctx context.Context, steps []*Step) error
	// Apply carries out validated steps, and sets Done on each that took effect.
	Apply(ctx context.Context, steps []*Step) error
}

// For returns the back end for a view. The clock stamps new metadata records.
func For(v *view.View, guard *removal.Guard, clock func() time.Time) Cluster {
	if v.Live() {
		return &Live{backEnd{v, guard}, v.Client}
	}
	d := newDisk(v, guard)
	d.Clock = clock
	return d
}

// backEnd is what both kinds of Cluster share: the View that they read.
type backEnd struct {
	view  *view.View
	guard *removal.Guard
}

// View implements Cluster.
func (b backEnd) View() *view.View { return b.view }

// Info implements Cluster.
func (b backEnd) Info(ctx context.Context) (view.Info, error) { return b.view.Info(ctx) }

// TopicNames implements Cluster.
func (b backEnd) TopicNames(ctx context.Context) ([]string, error) { return b.view.TopicNames(ctx) }

// Configs implements Cluster.
func (b backEnd) Configs(ctx context.Context, entities []view.Entity) ([]view.EntityConfigs, error) {
	return b.view.Configs(ctx, entities)
}

// Topics implements Cluster.
func (b backEnd) Topics(ctx context.Context, names []string, detail view.Detail) ([]Topic, error) {
	topics, err := b.view.Topics(ctx, names, detail)
	return topicsOf(topics), err
}

// topicsOf puts facts in the shape of the JSON, where unknown is null.
func topicsOf(from []view.Topic) []Topic {
	topics := make([]Topic, len(from))
	for i, t := range from {
		topics[i] = Topic{Name: t.Name, ID: orNil(t.ID.Value, t.ID.Known)}
		for _, p := range t.Partitions {
			r := p.Replica
			shown := Partition{
				Partition: p.Partition, LogDir: r.Dir, Tier: r.Tier, SizeBytes: orNil(r.SizeBytes.Value, r.SizeBytes.Known),
				StartOffset: orNil(record.Offset(r.StartOffset.Value), r.StartOffset.Known), EndOffset: orNil(record.Offset(r.EndOffset.Value), r.EndOffset.Known),
			}
			if state := p.State.Value; p.State.Known {
				shown.Leader, shown.Replicas, shown.ISR, shown.Adding, shown.Removing = &state.Leader, state.Replicas, state.ISR, state.Adding, state.Removing
				shown.ELR, shown.LastKnownELR = append([]int32{}, state.ELR...), append([]int32{}, state.LastKnownELR...)
			}
			topics[i].Partitions = append(topics[i].Partitions, shown)
		}
	}
	return topics
}

func orNil[T any](value T, known bool) *T {
	if !known {
		return nil
	}
	return &value
}

// Errors that callers tell apart, as Kafka's tools do.
var (
	ErrTopicExists = errors.New("already exists")
	ErrCollision   = errors.New("collides with the topic")
)

// Topic is a topic's partitions. What is not known is nil.
type Topic struct {
	Name       string
	ID         *kraft.UUID
	Partitions []Partition // by number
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

// replicationFactor returns the number of replicas, not counting those that a
// reassignment is adding, or 0 if it is unknown.
func (t Topic) replicationFactor() int32 {
	if len(t.Partitions) == 0 {
		return 0
	}
	return int32(len(t.Partitions[0].Replicas) - len(t.Partitions[0].Adding))
}

// sizeBytes adds up the sizes that are known. It is nil if none is.
func (t Topic) sizeBytes() *int64 {
	var total *int64
	for _, p := range t.Partitions {
		if p.SizeBytes != nil {
			total = new(valueOr(total, 0) + *p.SizeBytes)
		}
	}
	return total
}

func valueOr[T any](known *T, otherwise T) T {
	if known == nil {
		return otherwise
	}
	return *known
}

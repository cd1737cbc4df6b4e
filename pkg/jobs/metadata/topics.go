package metadata

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/config"
	"kdir/store"
	"kdir/store/kraft"
)

const (
	longestName = 255 // of a directory
	// MaxPartitions keeps a directory such as backup-20261224 from making a topic of millions.
	MaxPartitions = 200_000
)

// correctTopics brings the state in line with the directories. It reports every name that needs a decision.
func (p *Plan) correctTopics(byName map[string][]held) error {
	removed := map[kraft.UUID]bool{}
	for _, s := range p.survivors {
		for _, id := range cmp.Or(s.Copy, &Copy{}).Removed {
			removed[id] = p.state.TopicByID(id) == nil // it may have been undeleted since
		}
	}
	for _, id := range p.state.RemovedTopics() { // also those after damage
		removed[id] = true
	}
	names := slices.Sorted(maps.Keys(byName))
	names = slices.AppendSeq(names, maps.Keys(p.state.Topics))
	slices.Sort(names)
	var undecided failure.List
	for _, name := range slices.Compact(names) {
		dirs := p.usableDirs(byName[name], removed)
		id, err := p.chooseID(name, dirs)
		if err == nil && !id.IsZero() {
			err = p.correctTopic(name, id, dirs)
		}
		undecided.Add(err)
	}
	for name := range p.options.Partitions {
		if p.state.Topics[name] == nil && undecided.Err() == nil {
			return failure.Invalid("--partitions: no survivor has a topic %q", name)
		}
	}
	for _, id := range p.options.TopicIDs {
		if p.state.TopicByID(id) == nil && undecided.Err() == nil {
			return failure.Invalid(
				"--topic-id: no survivor has a topic with the id %s, or another id was chosen for its name",
				id,
			)
		}
	}
	return undecided.Err()
}

func (p *Plan) usableDirs(dirs []held, removed map[kraft.UUID]bool) []held {
	return slices.DeleteFunc(dirs, func(h held) bool {
		owner := p.state.TopicByID(h.TopicID)
		switch {
		case removed[h.TopicID] && !slices.Contains(p.options.TopicIDs, h.TopicID):
			p.leaveOut(h, "its topic was deleted")
		case owner != nil && owner.Name != h.Topic:
			p.leaveOut(h, "it has the id of the topic "+owner.Name)
		case h.Role == store.Stray && len(h.Name) == longestName && owner == nil:
			p.leaveOut(h, "the broker may have cut its topic's name short; give the directory its full name")
		case !kraft.IsTopicName(h.Topic) || h.Partition >= MaxPartitions:
			p.leaveOut(h, "no partition can have that name")
		default:
			return false
		}
		return true
	})
}

// chooseID returns the id that a name will have, or zero if it will be no topic.
func (p *Plan) chooseID(name string, dirs []held) (kraft.UUID, error) {
	known := cmp.Or(p.state.Topics[name], &kraft.Topic{}).ID
	var all, current []kraft.UUID
	knownHasRecords := slices.ContainsFunc(dirs, func(h held) bool { return h.TopicID == known && h.Bytes > 0 })
	for _, h := range dirs {
		if slices.Contains(p.options.TopicIDs, h.TopicID) {
			return h.TopicID, nil
		}
		if !h.TopicID.IsZero() && !slices.Contains(all, h.TopicID) {
			all = append(all, h.TopicID)
		}
		// Clients create an empty topic of the same name once a controller was formatted again. It does not compete with a topic that has records.
		if !h.TopicID.IsZero() && h.Role == store.Current && (h.Bytes > 0 || !knownHasRecords) &&
			!slices.Contains(current, h.TopicID) {
			current = append(current, h.TopicID)
		}
	}
	// A stray of another id is one that Kafka has already ruled against, but only if the metadata is there to say so.
	candidates := all
	if !known.IsZero() {
		candidates = append(slices.DeleteFunc(current, func(id kraft.UUID) bool { return id == known }), known)
	}
	switch {
	case !known.IsZero() && (p.best.isSeed() && p.onlyBroker() || slices.Contains(p.options.TopicIDs, known)):
		return known, nil
	case p.onlyBroker(), len(candidates) == 0 && len(dirs) == 0:
		return kraft.UUID{}, nil
	case len(candidates) == 0:
		return derivedID(p.ClusterID, "topic "+name), nil // Kafka before 2.8 wrote none
	case len(candidates) == 1:
		return candidates[0], nil
	}
	return kraft.UUID{}, errTwoIDs(name, candidates, known, dirs)
}

func errTwoIDs(name string, ids []kraft.UUID, known kraft.UUID, dirs []held) error {
	var choices []string
	for _, id := range ids {
		var bytes int64
		var brokers []int32
		for _, h := range dirs {
			if h.TopicID == id {
				bytes, brokers = bytes+h.Bytes, append(brokers, h.broker())
			}
		}
		choice := fmt.Sprintf("--topic-id=%s (%s on %s", id, units.FormatSize(bytes), brokersText(brokers))
		if id == known {
			choice += ", and in the metadata"
		}
		choices = append(choices, choice+")")
	}
	return fmt.Errorf("%d topics have had the name %s, and only one can keep it; pass %s", len(ids), name,
		strings.Join(choices, " or "))
}

func (p *Plan) correctTopic(name string, id kraft.UUID, dirs []held) error {
	hasIDs := slices.ContainsFunc(dirs, func(h held) bool { return h.TopicID == id })
	byIndex, count, tiered := map[int32][]held{}, int32(0), false
	for _, h := range dirs {
		// A stray without an id may be of any earlier topic of that name.
		if h.TopicID != id && (!h.TopicID.IsZero() || h.Role == store.Stray && hasIDs) {
			p.leaveOut(h, "another topic has its name")
			continue
		}
		byIndex[h.Partition], count, tiered = append(byIndex[h.Partition], h), max(count, h.Partition+1), tiered || h.Tiered
	}
	topic := p.state.Topics[name]
	if p.onlyBroker() {
		p.prepareOnly(topic, byIndex)
		return nil
	}
	wanted, given := p.options.Partitions[name]
	if topic == nil || topic.ID != id {
		if expected := p.expectedPartitions(name); !given && count < expected {
			return fmt.Errorf(
				"%s has directories for %s, but Kafka would have made %d, and a wrong count misplaces what it holds; "+
					"add the missing brokers with --from, or pass --partitions %s=N",
				name,
				ui.Count(count, "partition"),
				expected,
				name,
			)
		}
		if err := p.addTopic(name, id, tiered); err != nil {
			return err
		}
		topic = p.state.Topics[name]
	}
	if count = max(count, int32(len(topic.Partitions))); given && wanted < count {
		return failure.Invalid("--partitions %s=%d: the topic has at least %d", name, wanted, count)
	}
	p.correctPartitions(topic, max(count, wanted), byIndex)
	if p.added[name] {
		p.setMinISR(topic)
	}
	return nil
}

// expectedPartitions is 0 for every topic but those of the coordinators.
func (p *Plan) expectedPartitions(topic string) int32 {
	const kafkaDefault = 50
	key, placesKeys := partitionCountKeys[topic]
	if !placesKeys {
		return 0
	}
	return cmp.Or(int32(p.highestSetting(key)), kafkaDefault)
}

// addTopic adds a topic that the metadata does not know, as yet without partitions.
func (p *Plan) addTopic(name string, id kraft.UUID, tiered bool) error {
	var err error
	detail := "the metadata did not know it"
	if old := p.state.Topics[name]; old != nil {
		detail = "it replaces the topic with the id " + old.ID.String()
		err = p.state.ApplyRecord(&kraft.RemoveTopicRecord{ID: old.ID})
	}
	configs, isInternal := p.internalConfigs(name)
	if !isInternal {
		configs, p.WithoutConfigs = keepEverything(), append(p.WithoutConfigs, name)
	}
	p.addLegibleConfigs(name, configs)
	if tiered { // or the broker would move the log start up to the first local segment
		configs[config.RemoteStorageEnable] = "true"
	}
	err = errors.Join(err, p.state.ApplyRecord(&kraft.TopicRecord{Name: name, ID: id}))
	p.state.TopicConfigs[name], p.added[name] = configs, true
	p.Corrections = append(p.Corrections,
		Correction{Action: "add_topic", Topic: name, Detail: fmt.Sprintf("id %s; %s", id, detail)})
	return err
}

func brokersText(ids []int32) string {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	if len(ids) == 0 {
		return "no broker"
	}
	return ui.Plural(len(ids), "broker") + " " + strings.Join(ui.Ints(ids), ", ")
}

package cleaner

import (
	"context"
	"maps"
	"slices"
	"sync"

	"kdir/pkg/core/journal"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/store/kraft"
)

// Undoer takes a run's settings out of copies of the topics' configs, so that they do not outlive the run in a backup or a file.
// Use it right after reading the configs, since a run removes its notes when it ends.
type Undoer struct{ settings func() []Setting }

// NewUndoer reads the notes only once a topic has a config that a run may have set.
func NewUndoer(ctx context.Context, v *view.View) Undoer {
	return Undoer{sync.OnceValue(func() []Setting { return notedSettings(ctx, v) })}
}

// Undo gives a topic's own configs the values that they had before the run, and returns the keys that it has changed.
func (u Undoer) Undo(topic string, id kraft.UUID, own map[string]string) (keys []string) {
	isZero := func(key string) bool { return Setting{Key: key, Value: "0"}.isIn(own) }
	if own[maxLagKey] == "" && !isZero(ratioKey) && !isZero(jitterKey) {
		return nil
	}
	for _, s := range u.settings() {
		if s.Topic != topic || s.TopicID != id || !s.isIn(own) || slices.Contains(keys, s.Key) {
			continue
		}
		if keys = append(keys, s.Key); s.Was != nil {
			own[s.Key] = *s.Was
		} else {
			delete(own, s.Key)
		}
	}
	return keys
}

// notedSettings returns those in the cluster and in the node's metadata, the newest run's first. Where the notes cannot be
// read, the configs are copied as they are: no setting of a run loses a record.
func notedSettings(ctx context.Context, v *view.View) (settings []Setting) {
	notes := journal.Journal[note]{}
	if v.Mode.HasCluster() {
		served, _ := readNotes(ctx, v.Client, live.AnyBroker)
		maps.Copy(notes, served)
	}
	if image := v.Image(); image != nil {
		for entity := range image.Quotas {
			stored, _ := journal.Parse[note]([]string{entity.ClientID.Name}) // any other quota fails
			maps.Copy(notes, stored)
		}
	}
	for _, text := range slices.Backward(notes.Texts(func(n note) bool { return n.Setting != nil })) {
		settings = append(settings, *notes[text].Setting)
	}
	return settings
}

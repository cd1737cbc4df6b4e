package cleaner

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"kdir/pkg/core/config"
	"kdir/pkg/core/journal"
	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/kraft"
)

// Setting is a topic's config that a run changes for a while.
type Setting struct {
	Topic   string     `json:"topic"`
	TopicID kraft.UUID `json:"topic_id"`
	Key     string     `json:"key"`
	Value   string     `json:"value"`
	Was     *string    `json:"was"` // nil if the topic had no value of its own
}

func (s Setting) sameConfig(other Setting) bool {
	return s.Topic == other.Topic && s.TopicID == other.TopicID && s.Key == other.Key
}

// isIn reports whether a topic's own configs have the value. A broker may spell a number in its own way.
func (s Setting) isIn(own map[string]string) bool {
	have, haveErr := strconv.ParseFloat(own[s.Key], 64)
	want, wantErr := strconv.ParseFloat(s.Value, 64)
	return haveErr == nil && wantErr == nil && have == want
}

// Changed is a Setting, and what has become of it.
type Changed struct {
	Setting
	Outcome Outcome `json:"outcome,omitempty"` // empty in a plan
}

// Outcome is what has become of a setting.
type Outcome string

// The outcomes.
const (
	InForce     Outcome = "in_force"
	PutBack     Outcome = "put_back"
	Overwritten Outcome = "overwritten" // by somebody else, whose value stays
)

type note struct {
	Run     string   `json:"run"`
	Setting *Setting `json:"setting,omitempty"`
	Barrier int      `json:"barrier,omitempty"`
}

// Format implements journal.Note.
func (note) Format() (string, int) { return "kdir-compact", 1 }

// IsRun implements journal.Note.
func (n note) IsRun() bool { return n.Setting == nil && n.Barrier == 0 }

var readNotes = journal.Read[note]

// Leftovers returns the settings of a run that has not put them back: it was killed, or is still at work.
func Leftovers(ctx context.Context, client *live.Client) ([]*Changed, error) {
	notes, err := readNotes(ctx, client, live.AnyBroker)
	if err != nil {
		return nil, err
	}
	return inForce(ctx, client, notes)
}

// inForce returns the noted settings that their topics still have. Of several for one config, the newest run's counts.
func inForce(ctx context.Context, client *live.Client, notes journal.Journal[note]) (found []*Changed, failed error) {
	type identity struct {
		name string
		id   kraft.UUID // zero before Kafka 2.8
	}
	owns := map[identity]map[string]string{}
	for _, text := range slices.Backward(notes.Texts(func(n note) bool { return n.Setting != nil })) {
		s := *notes[text].Setting
		topic := identity{s.Topic, s.TopicID}
		if _, asked := owns[topic]; !asked {
			own, err := ownConfigs(ctx, client, s.Topic, s.TopicID)
			owns[topic], failed = own, errors.Join(failed, err)
		}
		if s.isIn(owns[topic]) && !slices.ContainsFunc(found, func(c *Changed) bool { return c.sameConfig(s) }) {
			found = append(found, &Changed{Setting: s})
		}
	}
	slices.Reverse(found)
	return found, failed
}

// ownConfigs returns the configs that are set on a topic itself, or nil if that topic has been deleted.
func ownConfigs(ctx context.Context, client *live.Client, name string, id kraft.UUID) (map[string]string, error) {
	topics, err := client.Topics(ctx, []string{name})
	if errors.Is(err, kerr.UnknownTopicOrPartition) || len(topics) == 1 && topics[0].ID != id {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	values, err := client.TopicValues(ctx, []string{name})
	own := map[string]string{}
	for _, v := range values[name] {
		if v.Source == config.SourceTopic {
			own[v.Name] = v.Value
		}
	}
	return own, err
}

// settingsFor leaves out a value that is the topic's own already. One that an earlier run has set is never taken for the topic's own.
func settingsFor(t live.Topic, own, values map[string]string, earlier []*Changed) (settings []Setting) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		s := Setting{Topic: t.Name, TopicID: t.ID, Key: key, Value: values[key]}
		if at := slices.IndexFunc(earlier, func(c *Changed) bool { return c.sameConfig(s) && c.isIn(own) }); at >= 0 {
			s.Was = earlier[at].Was
		} else if s.isIn(own) {
			continue
		} else if was, set := own[key]; set {
			s.Was = &was
		}
		settings = append(settings, s)
	}
	return settings
}

var errDeleted = errors.New("its topic was deleted after the plan was made")

var errReplaced = errors.New("another kdir compact run has taken over, and puts the configs back; run this one again after it")

// keeper changes configs so that this run, or the next, can put them back.
type keeper struct {
	client *live.Client
	own    note
	notes  journal.Journal[note]
	// changed are this run's settings, and leftovers those of earlier runs.
	changed, leftovers []*Changed
	barriers           int
	// unconfirmed is set from a change until this run has seen that it still held the journal then.
	unconfirmed bool
}

// claim stops any other run. Its notes stay until the end, as a change that it has sent may yet arrive.
func claim(ctx context.Context, client *live.Client, now time.Time) (k *keeper, err error) {
	k = &keeper{client: client, own: note{Run: now.UTC().Format("20060102T150405.000Z") + "-" + rand.Text()[:8]}}
	if k.notes, err = journal.Claim(ctx, client, k.own); errors.Is(err, journal.ErrReplaced) {
		return nil, errReplaced
	}
	return k, err
}

// holds reports whether the journal is this run's. Of two that have claimed it at the same moment, the later id wins.
func (k *keeper) holds(notes journal.Journal[note]) bool {
	runs := notes.Texts(note.IsRun)
	return len(runs) > 0 && runs[len(runs)-1] == journal.Text(k.own)
}

// check reads the journal afresh, and fails if another run has taken it.
func (k *keeper) check(ctx context.Context) error {
	err := journal.Persist(ctx, k.client, func() error {
		notes, err := readNotes(ctx, k.client, live.AnyBroker)
		if err == nil {
			k.notes = notes
		}
		return err
	})
	if err == nil && !k.holds(k.notes) {
		return errReplaced
	}
	return err
}

// settle waits until the broker that answers for the cluster shows every change so far, and then checks.
func (k *keeper) settle(ctx context.Context) error {
	k.barriers++
	barrier := note{Run: k.own.Run, Barrier: k.barriers}
	if err := k.write(ctx, []note{barrier}, nil); err != nil {
		return err
	}
	if err := k.await(ctx, live.AnyBroker); err != nil {
		return err
	}
	return k.check(ctx)
}

// await waits until a broker shows the last barrier, or that another run has taken over.
func (k *keeper) await(ctx context.Context, broker int32) error {
	return journal.Persist(ctx, k.client, func() error {
		shown, err := readNotes(ctx, k.client, broker)
		replaced := broker == live.AnyBroker && !k.holds(shown)
		if err == nil && !replaced && !shown.Has(note{Run: k.own.Run, Barrier: k.barriers}) {
			return errors.New("the brokers do not show the latest changes")
		}
		return err
	})
}

func (k *keeper) write(ctx context.Context, add []note, remove []string) error {
	return journal.Persist(ctx, k.client,
		func() error { return k.notes.Change(context.WithoutCancel(ctx), k.client, add, remove) })
}

// set gives topics some values. It returns the refusals, by topic.
func (k *keeper) set(ctx context.Context, values map[*topic]map[string]string) (refused map[*topic]error, _ error) {
	earlier, err := inForce(ctx, k.client, k.notes)
	if err != nil {
		return nil, err
	}
	refused = map[*topic]error{}
	topics := slices.SortedFunc(maps.Keys(values), (*topic).compare)
	settings := map[*topic][]Setting{}
	var notes []note
	for _, t := range topics {
		settings[t], refused[t] = k.needed(ctx, t, values[t], earlier)
		for _, s := range settings[t] {
			notes = append(notes, note{Run: k.own.Run, Setting: &s})
		}
	}
	if err := k.write(ctx, notes, nil); err != nil {
		return nil, err
	}
	// From here on, a run that takes over finds the notes.
	if err := k.settle(ctx); err != nil {
		return nil, err
	}
	k.unconfirmed = true
	for _, t := range topics {
		if len(settings[t]) == 0 {
			continue
		}
		// The request names no topic id, and the notes of many topics have taken a while.
		switch now, err := k.needed(ctx, t, values[t], earlier); {
		case err != nil:
			refused[t] = err
		case slices.ContainsFunc(now, func(s Setting) bool { return !k.notes.Has(note{Run: k.own.Run, Setting: &s}) }):
			refused[t] = errors.New("somebody has just changed its configs; run the command again")
		default:
			refused[t] = k.alter(ctx, t.Name, settings[t])
		}
	}
	err = k.settle(ctx)
	k.unconfirmed = err != nil
	return refused, err
}

// needed returns the settings that give a topic some values, as its configs are now.
func (k *keeper) needed(ctx context.Context, t *topic, values map[string]string, earlier []*Changed) ([]Setting, error) {
	own, err := ownConfigs(ctx, k.client, t.Name, t.ID)
	if err != nil || own == nil {
		return nil, cmp.Or(err, errDeleted)
	}
	return settingsFor(t.Topic, own, values, earlier), nil
}

func (k *keeper) alter(ctx context.Context, topic string, settings []Setting) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	changes := map[string]*string{}
	for _, s := range settings {
		changes[s.Key] = &s.Value
	}
	// A signal must not leave the request on its way while the configs are put back.
	err := k.client.AlterTopicConfigs(context.WithoutCancel(ctx), topic, changes, false)
	if errors.As(err, new(*live.Refusal)) {
		return fmt.Errorf("the cluster refuses to change its configs: %w", err)
	}
	for _, s := range settings {
		k.changed = append(k.changed, &Changed{s, InForce})
	}
	return err
}

// restore puts back every noted setting that nobody has changed since. A signal does not stop it.
func (k *keeper) restore(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	if err := k.settle(ctx); err != nil {
		return err
	}
	return k.putBack(ctx, k.notes)
}

func (k *keeper) putBack(ctx context.Context, notes journal.Journal[note]) error {
	var found []*Changed
	err := journal.Persist(ctx, k.client, func() (err error) {
		found, err = inForce(ctx, k.client, notes)
		return err
	})
	for _, c := range k.changed {
		if c.Outcome == InForce && err == nil &&
			!slices.ContainsFunc(found, func(f *Changed) bool { return f.sameConfig(c.Setting) }) {
			c.Outcome = Overwritten
		}
	}
	for _, f := range found {
		at := slices.IndexFunc(k.changed, func(c *Changed) bool { return c.Outcome == InForce && c.sameConfig(f.Setting) })
		if at >= 0 {
			f = k.changed[at]
		} else {
			k.leftovers = append(slices.DeleteFunc(k.leftovers, func(c *Changed) bool { return c.sameConfig(f.Setting) }), f)
		}
		f.Outcome = PutBack
		if failed := k.alterBack(ctx, f.Setting); failed != nil {
			f.Outcome, err = InForce, errors.Join(
				err,
				fmt.Errorf("topic %s still has %s=%s: %w", f.Topic, f.Key, f.Value, failed),
			)
		}
	}
	return err
}

func (k *keeper) alterBack(ctx context.Context, s Setting) (last error) {
	_ = journal.Persist(ctx, k.client, func() error {
		last = k.client.AlterTopicConfigs(ctx, s.Topic, map[string]*string{s.Key: s.Was}, false)
		if errors.As(last, new(*live.Refusal)) && !kerr.IsRetriable(last) {
			return nil
		}
		return last
	})
	return last
}

// release leaves nothing of any run in the cluster, but for what it cannot put back. If this run was replaced, it removes only its own traces.
func (k *keeper) release(ctx context.Context) error {
	err := k.restore(ctx)
	if errors.Is(err, errReplaced) {
		return k.withdraw(ctx)
	}
	if err != nil {
		_ = k.notes.Change(ctx, k.client, nil,
			k.notes.Texts(func(n note) bool { return n.Setting == nil })) // the next run does too
		return fmt.Errorf("%w; the next kdir compact run through this cluster puts the configs back", err)
	}
	if err := k.write(ctx, nil, k.notes.Texts(func(note) bool { return true })); err != nil {
		return err
	}
	// The next command may ask any broker. One that lags is no failure of this run.
	up, _ := k.client.Serving(ctx)
	store.Each(up, func(id int32) error {
		return journal.Persist(ctx, k.client, func() error {
			if shown, _ := readNotes(ctx, k.client, id); shown.Has(k.own) {
				return errors.New("it lags")
			}
			return nil
		})
	})
	return nil
}

// withdraw leaves the settings to the run that has taken over, but for a change that may have arrived after that run had looked.
func (k *keeper) withdraw(ctx context.Context) (err error) {
	alone := len(k.notes.Texts(func(n note) bool { return n.IsRun() && n != k.own })) == 0
	own := journal.Journal[note]{}
	for _, c := range k.changed {
		takenOver := k.notes.Texts(func(n note) bool {
			return n.Run > k.own.Run && n.Setting != nil && n.Setting.sameConfig(c.Setting)
		})
		if n := (note{Run: k.own.Run, Setting: &c.Setting}); c.Outcome == InForce &&
			(alone || k.unconfirmed && takenOver == nil) {
			own[journal.Text(n)] = n
		}
	}
	k.changed = slices.DeleteFunc(k.changed, func(c *Changed) bool { return c.Outcome == InForce })
	if len(own) > 0 {
		err = k.putBack(ctx, own)
	}
	remove := k.notes.Texts(func(n note) bool { return n.Run == k.own.Run && n.Setting != nil && alone && err == nil })
	for barrier := range k.barriers + 1 { // 0 is the run's own note
		remove = append(remove, journal.Text(note{Run: k.own.Run, Barrier: barrier}))
	}
	return errors.Join(err, k.write(ctx, nil, remove))
}

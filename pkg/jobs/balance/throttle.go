package balance

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
)

const defaultRate = 50_000_000

// Kafka throttles a replica that is on its topic's list, at the rate of its broker.
const (
	leaderRate   = "leader.replication.throttled.rate"
	followerRate = "follower.replication.throttled.rate"
	dirRate      = "replica.alter.log.dirs.io.max.bytes.per.second"
	leaderList   = "leader.replication.throttled.replicas"
	followerList = "follower.replication.throttled.replicas"
)

// Throttle limits what each broker copies.
type Throttle struct {
	Rate int64 // bytes a second; 0 for no limit
	// Chosen lets Rate take the place of a broker's own during the run. A mere default does not.
	Chosen bool
}

// ownValue returns a config that is set at one level, or nil.
func ownValue(values []config.Value, key string, level config.Source) *string {
	if at := slices.IndexFunc(values, func(v config.Value) bool { return v.Name == key && v.Source == level }); at >= 0 {
		return &values[at].Value
	}
	return nil
}

// orUnthrottled ends the message for a throttle that cannot be set.
const orUnthrottled = "correct that, or move without a throttle by --throttle unlimited"

// isRefusal reports whether the cluster has turned a request down for good, and so has not carried it out.
func isRefusal(err error) bool {
	refusal, is := errors.AsType[*live.Refusal](err)
	return is && !refusal.Code.Retriable
}

// readClusterRates finds the throttles that every broker inherits. The given keys are those that pace the plan.
func (p *Plan) readClusterRates(ctx context.Context, pacing ...string) error {
	if p.options.Throttle.Chosen {
		return nil
	}
	values, err := p.client.BrokerConfigs(ctx, live.AnyBroker)
	if err != nil {
		return fmt.Errorf("the cluster's own throttles: %w", err)
	}
	p.clusterRates = map[string]string{}
	for _, key := range []string{leaderRate, followerRate, dirRate} {
		if value := ownValue(values, key, config.SourceCluster); value != nil {
			p.clusterRates[key] = *value
			p.note("The cluster-wide %s=%s stays in force; --throttle takes its place for a run.", key, *value)
		}
	}
	var rates []int64
	for _, key := range pacing {
		rate, err := strconv.ParseInt(p.clusterRates[key], 10, 64)
		if err != nil || rate <= 0 {
			rate = p.options.Throttle.Rate
		}
		rates = append(rates, rate)
	}
	p.ThrottleRate = new(min(slices.Min(rates), math.MaxInt64/2))
	return nil
}

// setRates throttles the brokers of some steps, each once in a run.
func (r *runner) setRates(ctx context.Context, steps []*step) error {
	keys := map[int32][]string{}
	need := func(brokers []int32, wanted ...string) {
		for _, id := range without(brokers, r.excused) {
			for _, key := range wanted {
				if setting := (rateNote{Broker: id, Key: key}); !r.rated[setting] {
					keys[id], r.rated[setting] = append(keys[id], key), true
				}
			}
		}
	}
	for _, st := range steps {
		if r.options.Throttle.Rate > 0 && len(st.receivers()) > 0 {
			need(slices.Collect(maps.Keys(st.Dirs)), dirRate)
			if st.To != nil {
				need(st.brokers(), leaderRate, followerRate)
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(keys)) {
		if err := r.setRatesOf(ctx, id, keys[id]); isRefusal(err) {
			return fmt.Errorf("broker %d refuses the throttle: %w; %s", id, err, orUnthrottled)
		} else if err != nil {
			return fmt.Errorf("the throttle of broker %d: %w", id, err)
		}
	}
	return nil
}

func (r *runner) setRatesOf(ctx context.Context, broker int32, keys []string) error {
	values, err := r.client.BrokerConfigs(ctx, broker)
	if err != nil {
		return err
	}
	var notes []note
	changes := map[string]*string{}
	for _, key := range keys {
		was := ownValue(values, key, config.SourceBroker)
		noted := r.journal.Texts(func(n note) bool { return isRate(n) && n.Rate.Broker == broker && n.Rate.Key == key })
		if len(noted) > 0 { // the value is an earlier run's, and its note has the one to put back
			was = r.journal[noted[0]].Rate.Was
		}
		_, inherits := r.clusterRates[key]
		if !r.options.Throttle.Chosen && (was != nil || inherits) {
			if len(noted) > 0 {
				changes[key] = was
			}
			if was != nil {
				r.tell("Broker %d keeps its own %s=%s.", broker, key, *was)
			}
			continue
		}
		if len(noted) == 0 {
			notes = append(notes, note{Rate: &rateNote{broker, key, was}})
		}
		changes[key] = new(ui.Int(r.options.Throttle.Rate))
	}
	if err := r.journal.Change(ctx, r.client, notes, nil); err != nil || len(changes) == 0 {
		return err
	}
	return r.client.AlterBrokerConfigs(ctx, broker, changes, false)
}

// restoreRates puts back what the brokers had. It returns those that are down, whose notes stay for a later run.
func (r *runner) restoreRates(ctx context.Context) (down []int32, err error) {
	up, err := r.client.Serving(ctx)
	if err != nil {
		return nil, err
	}
	changes, texts := map[int32]map[string]*string{}, map[int32][]string{}
	for _, text := range r.journal.Texts(isRate) {
		rate := r.journal[text].Rate
		if changes[rate.Broker] == nil {
			changes[rate.Broker] = map[string]*string{}
		}
		changes[rate.Broker][rate.Key], texts[rate.Broker] = rate.Was, append(texts[rate.Broker], text)
	}
	for _, id := range slices.Sorted(maps.Keys(changes)) {
		if !slices.Contains(up, id) || slices.Contains(r.excused, id) {
			down = append(down, id)
		} else if failed := r.restoreRatesOf(ctx, id, changes[id]); failed != nil {
			err = errors.Join(err, fmt.Errorf("the throttle of broker %d: %w", id, failed))
		} else {
			err = errors.Join(err, r.journal.Change(ctx, r.client, nil, texts[id]))
		}
	}
	return down, err
}

// restoreRatesOf passes over a refusal if the broker has those values already, as when it refused kdir's rates too.
func (r *runner) restoreRatesOf(ctx context.Context, broker int32, wanted map[string]*string) error {
	refused := r.client.AlterBrokerConfigs(ctx, broker, wanted, false)
	if !isRefusal(refused) {
		return refused
	}
	values, err := r.client.BrokerConfigs(ctx, broker)
	if err != nil {
		return errors.Join(refused, err)
	}
	for key, want := range wanted {
		if has := ownValue(values, key, config.SourceBroker); (has == nil) != (want == nil) || has != nil && *has != *want {
			return refused
		}
	}
	return nil
}

// topicList names one of a topic's two lists of throttled replicas.
type topicList struct{ topic, key string }

// readLists returns the lists of the steps' topics. A topic that was deleted has none.
func (r *runner) readLists(ctx context.Context, steps []*step) (map[topicList][]string, error) {
	configs, err := r.client.TopicValues(ctx, topicsOf(steps))
	if ignoreDeleted(err) != nil {
		return nil, err
	}
	lists := map[topicList][]string{}
	for topic, values := range configs {
		for _, key := range []string{leaderList, followerList} {
			lists[topicList{topic, key}] = nil
			if value := ownValue(values, key, config.SourceTopic); value != nil {
				lists[topicList{topic, key}] = strings.FieldsFunc(*value, func(c rune) bool { return c == ',' || c == ' ' })
			}
		}
	}
	return lists, nil
}

func topicsOf(steps []*step) []string {
	names := make([]string, len(steps))
	for i, st := range steps {
		names[i] = st.Topic
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// chooseEntries gives each step the entries that its topic's lists lack.
func chooseEntries(steps []*step, lists map[topicList][]string) {
	for _, st := range steps {
		if st.To == nil || len(st.receivers()) == 0 {
			continue
		}
		st.Throttled = map[string][]string{}
		// Any of the old replicas may become the leader meanwhile.
		for key, brokers := range map[string][]int32{leaderList: st.From, followerList: st.receivers()} {
			for _, id := range brokers {
				entry, found := fmt.Sprint(st.Partition, ":", id), lists[topicList{st.Topic, key}]
				if !slices.Contains(found, entry) && !slices.Contains(found, "*") {
					st.Throttled[key] = append(st.Throttled[key], entry)
				}
			}
		}
	}
}

// addToLists puts the steps' entries in the lists. It returns the topics for which the cluster refuses that.
func (r *runner) addToLists(ctx context.Context, steps []*step, lists map[topicList][]string) (map[string]error, error) {
	return r.writeLists(ctx, editLists(steps, lists, true))
}

// editLists returns, by topic, the lists with or without the steps' entries. They keep all other entries.
func editLists(steps []*step, lists map[topicList][]string, add bool) map[string]map[string]*string {
	changes, lists := map[string]map[string]*string{}, maps.Clone(lists)
	for _, st := range steps {
		for key, entries := range st.Throttled {
			list, exists := lists[topicList{st.Topic, key}]
			if !exists {
				continue
			}
			list = slices.DeleteFunc(slices.Clone(list), func(entry string) bool { return slices.Contains(entries, entry) })
			if add {
				list = append(list, entries...)
			}
			if changes[st.Topic] == nil {
				changes[st.Topic] = map[string]*string{}
			}
			lists[topicList{st.Topic, key}], changes[st.Topic][key] = list, nil
			if len(list) > 0 {
				changes[st.Topic][key] = new(strings.Join(list, ","))
			}
		}
	}
	return changes
}

// writeLists goes on after a refusal. The controller checks a topic's whole config at every change, so a bad key of one topic causes one.
func (r *runner) writeLists(ctx context.Context, changes map[string]map[string]*string) (refused map[string]error, _ error) {
	refused = map[string]error{}
	for _, topic := range slices.Sorted(maps.Keys(changes)) {
		if err := ignoreDeleted(r.client.AlterTopicConfigs(ctx, topic, changes[topic], false)); isRefusal(err) {
			refused[topic] = err
		} else if err != nil {
			return nil, fmt.Errorf("the throttle of topic %s: %w", topic, err)
		}
	}
	return refused, nil
}

// isListed reports whether any of a step's entries is in its topic's lists.
func (s *step) isListed(lists map[topicList][]string) bool {
	for key, entries := range s.Throttled {
		if slices.ContainsFunc(lists[topicList{s.Topic, key}],
			func(entry string) bool { return slices.Contains(entries, entry) }) {
			return true
		}
	}
	return false
}

// releaseSteps takes the journal's steps off the lists, and then out of the journal.
// Only a step whose entries the cluster refuses to remove keeps its note, and it holds up nothing else.
func (r *runner) releaseSteps(ctx context.Context) error {
	steps := stepsIn(r.journal)
	if len(steps) == 0 {
		return nil
	}
	lists, err := r.readLists(ctx, steps)
	if err != nil {
		return err
	}
	refused, err := r.writeLists(ctx, editLists(steps, lists, false))
	if err != nil {
		return err
	}
	r.stuck = map[string]error{}
	var released []string
	for _, text := range r.journal.Texts(isStep) {
		if st := r.journal[text].Step; refused[st.Topic] != nil && st.isListed(lists) {
			r.stuck[st.Topic] = refused[st.Topic]
		} else {
			released = append(released, text)
		}
	}
	if err := r.journal.Change(ctx, r.client, nil, released); err != nil {
		return err
	}
	// Otherwise the next wave could read these entries again, and take them for someone else's.
	return r.settle(ctx, live.AnyBroker)
}

func (r *runner) stuckErr() (err error) {
	for _, topic := range slices.Sorted(maps.Keys(r.stuck)) {
		err = errors.Join(
			err,
			fmt.Errorf("topic %s still lists kdir's throttled replicas: %w; correct that, and remove them with --cancel",
				topic, r.stuck[topic]),
		)
	}
	return err
}

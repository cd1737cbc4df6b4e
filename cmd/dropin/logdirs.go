package dropin

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/logdirs"
)

// LogDirs is the grammar of kafka-log-dirs.
func LogDirs() Tool {
	return Tool{
		Name:    "kafka-log-dirs",
		Actions: []Option{{Name: "describe", Usage: "print each log dir's partitions and their sizes"}},
		Options: []Option{
			{Name: "topic-list", Usage: "only these `TOPICS`, separated by commas"},
			{Name: "broker-list", Usage: "only these `BROKERS`, separated by commas"},
		},
	}
}

// LogDirsQuery is a command line of kafka-log-dirs. An empty list selects everything.
type LogDirsQuery struct {
	Topics  []string // literal names, which need not exist
	brokers []int32
}

// ParseLogDirs reads a command line of kafka-log-dirs.
func ParseLogDirs(line Line) (query LogDirsQuery, err error) {
	_, err = LogDirs().action(line)
	topics, topicsErr := line.one("topic-list")
	brokers, brokersErr := line.one("broker-list")
	if err := cmp.Or(err, topicsErr, brokersErr); err != nil {
		return query, err
	}
	comma := func(r rune) bool { return r == ',' }
	query.Topics = strings.FieldsFunc(topics, comma)
	for _, broker := range strings.FieldsFunc(brokers, comma) {
		id, err := strconv.ParseInt(broker, 10, 32)
		if err != nil {
			return query, failure.Invalid("--broker-list: %q is not a broker's id; it takes ids such as 1,2, and addresses go in --bootstrap-server", broker)
		}
		query.brokers = append(query.brokers, int32(id))
	}
	return query, nil
}

// WantsBroker tells whether the query selects a broker.
func (q LogDirsQuery) WantsBroker(id int32) bool {
	return len(q.brokers) == 0 || slices.Contains(q.brokers, id)
}

// WantsTopic tells whether the query selects a topic.
func (q LogDirsQuery) WantsTopic(name string) bool {
	return len(q.Topics) == 0 || slices.Contains(q.Topics, name)
}

// Describe cuts a snapshot of the wanted brokers down to the wanted topics.
func (q LogDirsQuery) Describe(snapshot *view.Snapshot) (ui.Result, error) {
	for _, id := range q.brokers {
		if !slices.ContainsFunc(snapshot.Dirs, func(dir view.Dir) bool { return dir.Broker == view.Known(id) }) {
			return nil, fmt.Errorf("--broker-list: broker %d does not exist, is down, or has its log dirs elsewhere; leave the flag out to see the others", id)
		}
	}
	snapshot.Partitions = slices.DeleteFunc(snapshot.Partitions, func(p view.Replica) bool { return !q.WantsTopic(p.Topic) })
	for i := range snapshot.Dirs {
		dir := &snapshot.Dirs[i]
		dir.Leftovers = slices.DeleteFunc(dir.Leftovers, func(l view.Leftover) bool { return !q.WantsTopic(l.Topic) })
	}
	return logdirs.Describe(snapshot, logdirs.Options{By: logdirs.ByTopic, Sort: logdirs.Name}), nil
}

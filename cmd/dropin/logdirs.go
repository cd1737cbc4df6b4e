package dropin

import (
	"cmp"
	"context"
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

// logDirsQuery is a command line of kafka-log-dirs. An empty list selects everything.
type logDirsQuery struct {
	topics  []string // literal names, which need not exist
	brokers []int32
}

// LogDirsJob reads a command line of kafka-log-dirs.
func LogDirsJob(line Line) (Job, error) {
	var query logDirsQuery
	_, err := LogDirs().action(line)
	topics, topicsErr := line.one("topic-list")
	brokers, brokersErr := line.one("broker-list")
	if err := cmp.Or(err, topicsErr, brokersErr); err != nil {
		return Job{}, err
	}
	comma := func(r rune) bool { return r == ',' }
	query.topics = strings.FieldsFunc(topics, comma)
	for _, broker := range strings.FieldsFunc(brokers, comma) {
		id, err := strconv.ParseInt(broker, 10, 32)
		if err != nil {
			return Job{}, failure.Invalid(
				"--broker-list: %q is not a broker's id; it takes ids such as 1,2, and addresses go in --bootstrap-server",
				broker,
			)
		}
		query.brokers = append(query.brokers, int32(id))
	}
	return Job{Read: query.describe, Finish: unchanged}, nil
}

func (q logDirsQuery) wantsBroker(id int32) bool {
	return len(q.brokers) == 0 || slices.Contains(q.brokers, id)
}

func (q logDirsQuery) wantsTopic(name string) bool {
	return len(q.topics) == 0 || slices.Contains(q.topics, name)
}

func (q logDirsQuery) describe(ctx context.Context, v *view.View) (ui.Result, error) {
	snapshot, err := v.DirSizes(ctx, q.wantsBroker, q.wantsTopic)
	if err != nil {
		return nil, err
	}
	for _, id := range q.brokers {
		if !slices.ContainsFunc(snapshot.Dirs, func(dir view.Dir) bool { return dir.Broker == view.Known(id) }) {
			return nil, fmt.Errorf(
				"--broker-list: broker %d does not exist, is down, or has its log dirs elsewhere; leave the flag out to see the others",
				id,
			)
		}
	}
	snapshot.Partitions = slices.DeleteFunc(snapshot.Partitions, func(p view.Replica) bool { return !q.wantsTopic(p.Topic) })
	for i := range snapshot.Dirs {
		dir := &snapshot.Dirs[i]
		dir.Leftovers = slices.DeleteFunc(dir.Leftovers, func(l view.Leftover) bool { return !q.wantsTopic(l.Topic) })
	}
	return logdirs.Describe(snapshot, logdirs.Options{By: logdirs.ByTopic, Sort: logdirs.Name}), snapshot.Err()
}

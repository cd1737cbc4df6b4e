package dropin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// GetOffsets is the grammar of kafka-get-offsets.
func GetOffsets() Tool {
	return Tool{Name: "kafka-get-offsets", Options: []Option{
		{Name: "topic", Usage: "only topics that match `REGEX`"},
		{Name: "partitions", Usage: "only these `N,N`"},
		{Name: "topic-partitions", Usage: "a `LIST` such as a:1,b:0-3,c"},
		{
			Name:  "time",
			Usage: "a `TIME` in Unix milliseconds, or latest, earliest, max-timestamp, earliest-local or latest-tiered",
		},
		{Name: "exclude-internal-topics", Usage: "leave out Kafka's own topics"},
	}}
}

// partitionRule selects the partitions from one number up to, but without, another.
type partitionRule struct {
	topics   string
	from, to int64
}

// GetOffsetsJob reads a command line of kafka-get-offsets.
func GetOffsetsJob(line Line) (Job, error) {
	rules, rulesErr := partitionRules(line)
	at, err := timeOf(line)
	return Job{Finish: unchanged, Read: func(ctx context.Context, v *view.View) (ui.Result, error) {
		partitions, err := selectPartitions(ctx, v, rules, line.has("exclude-internal-topics"))
		if err != nil {
			return nil, err
		}
		out, offsets := &text{}, v.ListOffsets(ctx, partitions, at)
		var problems failure.List
		for _, tp := range partitions {
			if problems.Add(offsets[tp].Reason); offsets[tp].Known && offsets[tp].Value >= 0 {
				fmt.Fprintf(out, "%s:%d:%d\n", tp.Topic, tp.Partition, offsets[tp].Value)
			}
		}
		return out, problems.Err()
	}}, cmp.Or(rulesErr, err)
}

func timeOf(line Line) (record.Timestamp, error) {
	typed, err := line.one("time")
	named := map[string]record.Timestamp{
		"": live.HighWatermark, "latest": live.HighWatermark, "earliest": live.LogStart, "max-timestamp": live.NewestRecord,
		"earliest-local": live.LocalStart, "latest-tiered": live.LastTiered,
	}
	if at, isNamed := named[typed]; isNamed || err != nil {
		return at, err
	}
	at, err := strconv.ParseInt(typed, 10, 64)
	if err != nil || at < int64(live.LastTiered) {
		return 0, failure.Invalid("--time %.80q is neither Unix milliseconds nor one of %s", typed,
			strings.Join(slices.Sorted(maps.Keys(named))[1:], ", "))
	}
	return record.Timestamp(at), nil
}

func partitionRules(line Line) (rules []partitionRule, _ error) {
	topic, topicErr := line.one("topic")
	numbers, numbersErr := line.one("partitions")
	list, err := line.one("topic-partitions")
	switch err = cmp.Or(topicErr, numbersErr, err); {
	case err != nil:
		return nil, err
	case line.has("topic-partitions") && (line.has("topic") || line.has("partitions")):
		return nil, failure.Invalid("--topic-partitions does not go with --topic or --partitions")
	case line.has("topic-partitions"):
		return parseRules(list)
	case numbers == "":
		return []partitionRule{{topic, 0, math.MaxInt32}}, nil
	}
	for _, typed := range splitJava(numbers, ",") {
		n, err := strconv.ParseInt(typed, 10, 32)
		if err != nil {
			return nil, failure.Invalid("--partitions: %.40q is not a number", typed)
		}
		rules = append(rules, partitionRule{topic, n, n + 1})
	}
	return rules, nil
}

func parseRules(list string) (rules []partitionRule, _ error) {
	form := regexp.MustCompile(`^([^:]*)(?::(\d{0,9})(-\d{0,9})?)?$`)
	for _, typed := range splitJava(list, ",") {
		match := form.FindStringSubmatch(typed)
		if match == nil {
			return nil, failure.Invalid("--topic-partitions: %.80q is not TOPIC, TOPIC:N or TOPIC:FROM-TO", typed)
		}
		rule := partitionRule{topics: match[1], to: math.MaxInt32}
		rule.from, _ = strconv.ParseInt(match[2], 10, 32) // 0 if it is left out
		if match[3] == "" && match[2] != "" {
			rule.to = rule.from + 1
		} else if len(match[3]) > 1 {
			rule.to, _ = strconv.ParseInt(match[3][1:], 10, 32)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

func selectPartitions(
	ctx context.Context,
	v *view.View,
	rules []partitionRule,
	noInternal bool,
) (selected []store.TopicPartition, _ error) {
	names, namesErr := v.TopicNames(ctx)
	all, err := v.AllPartitions(ctx)
	if err = cmp.Or(namesErr, err); err != nil {
		return nil, err
	}
	for _, rule := range rules {
		topics, err := matchingTopics(names, cmp.Or(rule.topics, ".*"))
		if err != nil {
			return nil, err
		}
		for _, tp := range store.Distinct(append(v.Nodes.Partitions(), all...)) {
			_, matches := slices.BinarySearch(topics, tp.Topic)
			if matches && int64(tp.Partition) >= rule.from && int64(tp.Partition) < rule.to &&
				(!noInternal || !store.IsInternal(tp.Topic)) {
				selected = append(selected, tp)
			}
		}
	}
	if len(selected) == 0 {
		return nil, errors.New("no partition matches; kafka-topics --list shows the topics")
	}
	return store.Distinct(selected), nil
}

package dropin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/admin"
	"kdir/store"
	"kdir/store/kraft"
)

func (t *topicsLine) create(ctx context.Context, editor *admin.Editor) (*admin.Plan, error) {
	topic, err := t.newTopic()
	if err != nil {
		return nil, err
	}
	t.plan, err = admin.PlanCreate(ctx, editor, []admin.NewTopic{topic}, t.has("if-not-exists"))
	if err == nil && len(t.plan.Steps) == 0 {
		err = checkConfigs(topic.Configs) // Kafka checks them even for a topic that exists
	}
	if err == nil {
		return t.plan, nil
	}
	if words := cmp.Or(
		config.KafkaComplaint(topic.Configs),
		nameComplaint(ctx, editor.View, topic.Name, err),
		placementComplaint(ctx, editor.View, topic),
	); words != "" {
		err = worded(err, "%s", words)
	}
	return nil, err
}

func (t *topicsLine) newTopic() (topic admin.NewTopic, err error) {
	name, nameErr := t.one("topic")
	partitions, partitionsErr := t.number("partitions")
	factor, factorErr := t.number("replication-factor")
	assignment, assignmentErr := t.assignment()
	configs, configsErr := parseTopicConfigs(t.Line["config"])
	switch err := cmp.Or(nameErr, partitionsErr, factorErr, assignmentErr, configsErr); {
	case err != nil:
		return topic, err
	case factor != nil && (*factor < 1 || *factor > math.MaxInt16):
		return topic, worded(
			failure.Invalid("--replication-factor is %d: give a number from 1 up to the count of brokers", *factor),
			"The replication factor must be between 1 and %d inclusive",
			math.MaxInt16,
		)
	case partitions != nil && *partitions < 1:
		return topic, worded(failure.Invalid("--partitions is %d: give a number from 1 up", *partitions),
			"The partitions must be greater than 0")
	}
	unset := new(int32)
	return admin.NewTopic{
		Name:              name,
		Partitions:        *cmp.Or(partitions, unset),
		ReplicationFactor: *cmp.Or(factor, unset),
		Assignment:        assignment,
		Configs:           configs,
	}, nil
}

// splitTopicConfigs takes one pair from each flag, whatever commas it holds. The last of a key wins.
func splitTopicConfigs(pairs []string) (map[string]string, error) {
	configs := map[string]string{}
	for _, pair := range pairs {
		sides := splitJava(strings.TrimSpace(pair), "=")
		if len(sides) != 2 {
			return nil, worded(failure.Invalid("--config takes one KEY=VALUE; repeat the flag for more"),
				`requirement failed: Invalid topic config: all configs to be added must be in the format "key=val".`)
		}
		configs[strings.TrimSpace(sides[0])] = strings.TrimSpace(sides[1])
	}
	return configs, nil
}

func parseTopicConfigs(pairs []string) (map[string]string, error) {
	configs, err := splitTopicConfigs(pairs)
	if err != nil {
		return nil, err
	}
	if err = cmp.Or(refuseMonths(configs), refuseBrackets(configs)); err == nil {
		err = normalize(configs)
	}
	if err != nil {
		return nil, worded(err, "%s", cmp.Or(config.KafkaComplaint(configs), failure.Text(err)))
	}
	return configs, nil
}

// normalize turns 7d and 10GB into plain numbers, and leaves a value that it cannot read.
func normalize(configs map[string]string) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		if value, err := config.Normalize(name, configs[name]); err != nil {
			errs = append(errs, err)
		} else {
			configs[name] = value
		}
	}
	return errors.Join(errs...)
}

// checkConfigs refuses what no release would take.
func checkConfigs(configs map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		if err := config.Version44.CheckTopicValue(name, configs[name]); err != nil &&
			config.Version39.CheckTopicValue(name, configs[name]) != nil {
			return err
		}
	}
	return nil
}

func (t *topicsLine) assignment() (assignment [][]int32, err error) {
	typed, err := t.one("replica-assignment")
	if err != nil || typed == "" {
		return nil, err
	}
	invalid := failure.Invalid(
		"--replica-assignment: %q does not give each partition as many distinct brokers, as 1:2,2:3 does",
		typed,
	)
	for index, partition := range splitJava(typed, ",") {
		var replicas []int32
		for _, broker := range splitJava(partition, ":") {
			id, err := strconv.ParseInt(strings.TrimSpace(broker), 10, 32)
			if err != nil {
				return nil, worded(invalid, `For input string: "%s"`, strings.TrimSpace(broker))
			} else if slices.Contains(replicas, int32(id)) {
				return nil, worded(invalid, "Partition replica lists may not contain duplicate entries: %d", id)
			}
			replicas = append(replicas, int32(id))
		}
		assignment = append(assignment, replicas)
		if len(replicas) != len(assignment[0]) {
			return nil, worded(invalid, "Partition %d has different replication factor: %s", index,
				strings.ReplaceAll(fmt.Sprint(replicas), " ", ", "))
		}
	}
	return assignment, nil
}

// The complaints below only put a refusal in Kafka's words. They return "" where they have none.

func nameComplaint(ctx context.Context, v *view.View, name string, refusal error) string {
	switch {
	case errors.Is(refusal, admin.ErrTopicExists):
		return fmt.Sprintf("Topic '%s' already exists.", name)
	case errors.Is(refusal, admin.ErrCollision):
		names, _ := v.TopicNames(ctx) // the plan has just read them
		for _, other := range names {
			if kraft.MetricName(other) == kraft.MetricName(name) {
				return fmt.Sprintf("Topic '%s' collides with existing topic: %s", name, other)
			}
		}
		return ""
	case admin.CheckTopicName(name) == nil:
		return ""
	case name == "":
		return "The given topic name '' cannot be represented in a request."
	case name == store.MetadataTopic:
		return fmt.Sprintf("Creation of internal topic %s is prohibited.", name)
	case name == "." || name == "..":
		return fmt.Sprintf("Topic name is invalid: '%s' is not allowed", name)
	case len(name) > admin.MaxNameLength:
		return fmt.Sprintf("Topic name is invalid: the length of '%s' is longer than the max allowed length %d", name,
			admin.MaxNameLength)
	}
	return fmt.Sprintf(
		"Topic name is invalid: '%s' contains one or more characters other than ASCII alphanumerics, '.', '_' and '-'",
		name,
	)
}

func placementComplaint(ctx context.Context, v *view.View, topic admin.NewTopic) string {
	info, err := v.Info(ctx)
	switch {
	case err != nil:
		return ""
	case topic.Partitions > admin.MaxNewPartitions:
		return "Excessively large number of partitions per request."
	case int(topic.ReplicationFactor) > len(info.Brokers):
		return fmt.Sprintf(
			"Unable to replicate the partition %d time(s): The target replication factor of %[1]d cannot be reached because "+
				"only %d broker(s) are registered or some brokers have all their log directories cordoned.",
			topic.ReplicationFactor,
			len(info.Brokers),
		)
	}
	for _, id := range slices.Concat(topic.Assignment...) {
		if !slices.Contains(info.Brokers, id) {
			return fmt.Sprintf("The manual partition assignment includes broker %d, but no such broker is registered.", id)
		}
	}
	return ""
}

// alter checks each topic by itself, as a controller does: some may grow while the command fails.
func (t *topicsLine) alter(ctx context.Context, editor *admin.Editor) (*admin.Plan, error) {
	count, countErr := t.number("partitions")
	assignment, assignmentErr := t.assignment()
	if err := cmp.Or(countErr, assignmentErr); err != nil {
		return nil, err
	}
	names, err := t.selected(ctx, editor.View, !t.has("if-exists"))
	if err != nil {
		return nil, err
	}
	topics, err := editor.View.Topics(ctx, names, view.Placement)
	if err != nil {
		return nil, err
	}
	var growing []string
	var added [][]int32
	for _, topic := range topics {
		if refusal := checkGrowth(topic, int(*count), assignment); refusal != nil {
			t.refused = errors.Join(t.refused, refusal)
			continue
		}
		growing = append(growing, topic.Name)
		if assignment != nil {
			added = append(added, assignment[len(topic.Partitions):]...)
		}
	}
	plan, err := admin.PlanGrow(ctx, editor, growing, *count, assignment)
	if err != nil {
		if words := placementComplaint(ctx, editor.View, admin.NewTopic{Assignment: added}); words != "" {
			err = worded(err, "%s", words)
		}
	}
	return plan, err
}

func checkGrowth(topic view.Topic, count int, assignment [][]int32) error {
	have := len(topic.Partitions)
	tooFew := failure.Invalid("topic %s has %d partitions, and they can only grow; give a higher number", topic.Name, have)
	switch assigned := max(0, len(assignment)-have); {
	case count == have:
		return worded(tooFew, "Topic already has %d partition(s).", have)
	case count < have:
		return worded(tooFew, "The topic %s currently has %d partition(s); %d would not be an increase.", topic.Name, have, count)
	case assignment != nil && assigned != count-have:
		return worded(failure.Invalid("--replica-assignment must list all %d partitions of %s, old and new", count, topic.Name),
			"Attempted to add %d additional partition(s), but only %d assignment(s) were specified.", count-have, assigned)
	}
	return nil
}

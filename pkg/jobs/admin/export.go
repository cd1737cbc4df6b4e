package admin

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/BurntSushi/toml"

	"kdir/pkg/core/acl"
	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/cleaner"
	"kdir/store/kraft"
)

// Export writes the selected topics as the TOML that PlanApply takes. Kafka's own are left out unless they are named.
// The ACLs are all of them or, if topics are selected, those that apply to these.
func Export(ctx context.Context, v *view.View, w io.Writer, withACLs bool) error {
	names, err := v.TopicNames(ctx)
	if err == nil {
		err = v.TopicGaps(ctx, v.Filter).Err() // nothing in the file would show that it is short
	}
	if err == nil {
		names, err = v.Filter.SelectTopics(names)
	}
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return isKafkas(name) && !v.Filter.NamesLiterally(name) })
	topics, configs, err := v.TopicsWithConfigs(ctx, names, view.Placement)
	if err != nil {
		return err
	}
	type table struct {
		Partitions        int               `toml:"partitions"`
		ReplicationFactor int32             `toml:"replication-factor"`
		Configs           map[string]string `toml:"configs,omitempty"`
	}
	tables, undoer := map[string]table{}, cleaner.NewUndoer(ctx, v)
	for i, topic := range topics {
		// A file that lacks what cannot be seen would, once applied, take it away.
		if configs[i].Reason != nil || replicationFactor(topic) == 0 {
			return fmt.Errorf("the configs of %s are unknown: %w", topic.Name,
				cmp.Or(configs[i].Reason, topic.Partitions[0].State.Reason))
		}
		own := configs[i].Own()
		maps.DeleteFunc(own, func(key, _ string) bool { return isThrottle(key) })
		undoer.Undo(topic.Name, topic.ID.Value, own)
		if size, redirected := own[config.InternalSegmentBytes]; redirected {
			own[config.SegmentBytes] = size
			delete(own, config.InternalSegmentBytes)
		}
		tables[topic.Name] = table{len(topic.Partitions), replicationFactor(topic), own}
	}
	file := struct {
		Topics map[string]table `toml:"topics"`
		ACLs   *[]acl.Request   `toml:"acls"`
	}{Topics: tables}
	if withACLs {
		requests, err := exportACLs(ctx, v, names)
		if file.ACLs = &requests; err != nil {
			return err
		}
	}
	encoder := toml.NewEncoder(w)
	encoder.Indent = ""
	return encoder.Encode(file)
}

// exportACLs never returns nil, so that a file says when there are none.
func exportACLs(ctx context.Context, v *view.View, topics []string) ([]acl.Request, error) {
	acls, err := v.ACLs(ctx)
	if err != nil {
		return nil, err
	}
	if len(v.Filter.Topics) > 0 {
		acls = slices.DeleteFunc(acls, func(a kraft.ACL) bool {
			return !slices.ContainsFunc(topics, func(topic string) bool { return a.Covers(kraft.ACLTopic, topic) })
		})
	}
	requests, err := acl.Requests(acls)
	return append([]acl.Request{}, requests...), err
}

package replicas

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// Copies says where the replicas are to be found.
type Copies struct {
	// Nodes are directories as they were given, so a backup can be compared with its source.
	Nodes   store.Cluster
	Digests []*Digest
	// Client, if set, reaches the brokers that Nodes and Digests leave out.
	Client *live.Client
	Limits record.Limits

	topics map[string]live.Topic
	layers map[string]config.Layers
}

func (c *Copies) checkOneCluster() error {
	var first, firstID string
	check := func(name, id string) error {
		switch {
		case id == "": // a partial copy is still evidence
		case first == "":
			first, firstID = name, id
		case id != firstID:
			return failure.Invalid(
				"%s belongs to cluster %s, but %s to cluster %s; only replicas of one cluster share offsets",
				first,
				firstID,
				name,
				id,
			)
		}
		return nil
	}
	var problems []error
	for _, node := range c.Nodes {
		for _, dir := range node.Dirs {
			identity, _ := dir.Identity() // without one, there is no id
			problems = append(problems, check(dir.Path, identity.ClusterID))
		}
	}
	for _, d := range c.Digests {
		problems = append(problems, check(d.name, d.ClusterID))
	}
	if c.Client != nil {
		problems = append(problems, check("--bootstrap-server", c.Client.ClusterID))
	}
	if at := slices.IndexFunc(problems, func(err error) bool { return err != nil }); at >= 0 {
		return problems[at]
	}
	return nil
}

// partitions lists those of the directories and digests or, without any, the cluster's.
func (c *Copies) partitions(ctx context.Context, f filter.Filter) ([]store.TopicPartition, error) {
	all := c.Nodes.Partitions()
	for _, d := range c.Digests {
		for _, p := range d.Partitions {
			all = append(all, p.TopicPartition)
		}
	}
	if c.Client == nil {
		return store.Distinct(all), nil
	}
	topics, err := c.Client.AllTopics(ctx)
	c.topics = map[string]live.Topic{}
	for _, t := range topics {
		c.topics[t.Name] = t
	}
	c.layers, _ = c.Client.TopicLayers(ctx, live.AnyBroker, live.NamesOf(topics)) // a topic without them may be compacted
	if len(c.Nodes)+len(c.Digests) == 0 && err == nil {
		all, err = live.PartitionsOf(topics), c.Client.MissingTopics(ctx, topics, f)
	}
	return store.Distinct(all), err
}

func (c *Copies) replicasOf(ctx context.Context, tp store.TopicPartition) (replicas []*Replica) {
	for _, node := range c.Nodes {
		if held := node.Partition(tp); held != nil {
			replicas = append(replicas, readReplica(held))
		}
	}
	for _, d := range c.Digests {
		if summary := d.find(tp); summary != nil {
			replicas = append(replicas, summary.replica(d))
		}
	}
	topic := c.topics[tp.Topic]
	if int(tp.Partition) >= len(topic.Partitions) {
		return replicas
	}
	state, given := topic.Partitions[tp.Partition], len(replicas)
	for _, id := range slices.Sorted(slices.Values(state.Replicas)) {
		if !slices.ContainsFunc(replicas, func(r *Replica) bool { return r.Node != nil && *r.Node == id }) {
			replicas = append(replicas,
				&Replica{Dir: fmt.Sprint("broker ", id), Node: &id, Source: FromBroker, LeaderEpoch: -1, topicID: topic.ID})
		}
	}
	// The leader comes last, so that no follower seems to be ahead of it.
	for _, leading := range []bool{false, true} {
		for _, r := range replicas[given:] {
			if leading == (*r.Node == state.Leader) {
				c.openOnBroker(ctx, r, topic, state)
			}
		}
	}
	return replicas
}

func (c *Copies) openOnBroker(ctx context.Context, r *Replica, topic live.Topic, state kraft.Partition) {
	log, err := c.Client.OpenReplica(ctx, *r.Node, topic, state.Index)
	if err != nil {
		r.fail(err)
		return
	}
	r.Start = log.Start
	if tiered, err := c.layers[topic.Name].Get(config.RemoteStorageEnable); err == nil && tiered.Bool() {
		if err := log.SkipRemote(ctx); err != nil {
			r.fail(err)
			return
		}
	}
	r.log, r.localStart, r.End, r.visible = broker{log, c.Limits}, log.Start, log.End, log.Watermark
	r.leads, r.withheld = *r.Node == state.Leader, log.CheckWatermark(ctx)
	if slices.Contains(state.ISR, *r.Node) {
		r.LeaderEpoch = state.LeaderEpoch
	} else {
		r.check(ctx) // only its batches tell its epoch
	}
}

func (c *Copies) currentID(topic string) kraft.UUID {
	if c.Client != nil {
		return c.topics[topic].ID
	}
	if len(c.Nodes) == 0 {
		return kraft.UUID{}
	}
	return currentID(c.Nodes, topic)
}

func (c *Copies) mayBeCompacted(tp store.TopicPartition) bool {
	if c.Client != nil {
		layers, known := c.layers[tp.Topic]
		if policy, err := layers.Get(config.CleanupPolicy); !known || err != nil || policy.Has("compact") {
			return true
		}
	}
	return mayBeCompacted(c.Nodes, tp) || slices.ContainsFunc(c.Digests, func(d *Digest) bool {
		summary := d.find(tp)
		return summary != nil && summary.Compacted
	})
}

// OpenCopies opens each path, which is a log dir, a server.properties or a digest.
func OpenCopies(paths []string, options store.Options) (copies Copies, err error) {
	var dirs []string
	for i, path := range paths {
		if info, err := os.Stat(path); err != nil || info.IsDir() || strings.HasSuffix(path, ".properties") {
			dirs = append(dirs, path)
			continue
		}
		if slices.Contains(paths[:i], path) {
			return copies, failure.Invalid("%s is given twice", path)
		}
		digest, err := readDigestFile(path)
		if err != nil {
			return copies, err
		}
		copies.Digests = append(copies.Digests, digest)
	}
	copies.Limits = options.Limits
	copies.Nodes, err = store.OpenEach(dirs, options)
	return copies, err
}

func readDigestFile(path string) (*Digest, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadDigest(file, path)
}

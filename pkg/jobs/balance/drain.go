package balance

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"kdir/pkg/core/config"
	"kdir/pkg/core/placement"
	"kdir/store"
)

var metadataLog = store.TopicPartition{Topic: store.MetadataTopic}

// errMetadataStays says why a drained dir cannot be removed yet. Only server.properties tells a node where its metadata is.
func errMetadataStays(dir string) error {
	return fmt.Errorf("%s still holds the node's metadata log, without which the node would rename every partition to -stray. "+
		"Before the disk goes, stop the node, copy %s and meta.properties from it to a new directory, set metadata.log.dir to that, and take %[1]s out of log.dirs", dir, metadataLog)
}

// skipWhatStays reports what no move takes out of the drained dirs of a stopped node, and counts its bytes.
func (p *Plan) skipWhatStays(node *store.Node, drain []string) {
	for _, d := range node.Dirs {
		if !slices.ContainsFunc(drain, func(path string) bool { return node.DirAt(path) == d }) {
			continue
		}
		if log := d.MetadataLog(); log != nil {
			p.stays(log, errMetadataStays(d.Path))
		}
		for _, leftover := range d.Leftovers {
			if leftover.Role == store.Stray {
				p.stays(
					leftover,
					fmt.Errorf(
						"%s still holds a -stray directory of it, which no broker serves; kdir log-dirs check says whether it is needed",
						d.Path,
					),
				)
			}
		}
	}
}

func (p *Plan) stays(partition *store.Partition, reason error) {
	p.Skipped.Add(partition.TopicPartition, reason)
	log, err := partition.Log()
	if err != nil {
		return // the report names it all the same
	}
	broker := &p.Brokers[0]
	dir := &broker.Dirs[slices.IndexFunc(broker.Dirs, func(d DirUsage) bool { return d.Path == partition.Dir.Path })]
	for _, usage := range []*Usage{&broker.Usage, &dir.Usage} {
		usage.BeforeBytes, usage.AfterBytes = usage.BeforeBytes+log.DiskBytes(), usage.AfterBytes+log.DiskBytes()
	}
}

// skipLiveMetadata is skipWhatStays for a running broker, which lists no metadata log among its replicas.
func (p *Plan) skipLiveMetadata(ctx context.Context, b *placement.Broker) error {
	values, err := p.client.BrokerConfigs(ctx, b.ID)
	if err != nil {
		return fmt.Errorf("cannot tell which dir of broker %d holds its metadata log: %w", b.ID, err)
	}
	if dir := metadataDirAmong(b.Dirs, values); dir != nil && dir.Draining {
		p.Skipped.Add(metadataLog, errMetadataStays(dir.Path))
	}
	return nil
}

// metadataDirAmong returns the log dir that a broker's configs give to its metadata, or nil.
func metadataDirAmong(dirs []placement.Dir, values []config.Value) *placement.Dir {
	get := func(key string) string {
		at := slices.IndexFunc(values, func(v config.Value) bool { return v.Name == key })
		if at < 0 {
			return ""
		}
		return strings.TrimSpace(values[at].Value)
	}
	if get("process.roles") == "" { // ZooKeeper has the metadata
		return nil
	}
	first, _, _ := strings.Cut(cmp.Or(get("log.dirs"), get("log.dir")), ",")
	configured := path.Clean(strings.TrimSpace(cmp.Or(get("metadata.log.dir"), first)))
	for i, d := range dirs {
		// The broker reports absolute paths, also where its configs have relative ones.
		if d.Path == configured || !path.IsAbs(configured) && strings.HasSuffix(d.Path, "/"+strings.TrimLeft(configured, "./")) {
			return &dirs[i]
		}
	}
	return nil
}

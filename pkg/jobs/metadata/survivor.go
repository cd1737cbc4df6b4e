// Package metadata shows a node's copy of the KRaft metadata, saves it, and
// makes new controllers from the copies and the partitions that survive.
//
// A recovery writes one snapshot whose offset and epoch are far above those of
// every survivor. Each broker then downloads it and drops its own copy, whether
// that was behind or ahead, so no broker's metadata is edited.
package metadata

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"kdir/pkg/base/failure"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

const (
	logName = store.MetadataTopic + "-0"
	noNode  = -1 // of a metadata log that was copied by itself

	keyRoles     = "process.roles"
	keyVoters    = "controller.quorum.voters"
	keyBootstrap = "controller.quorum.bootstrap.servers"
)

// partitionCountKeys name the settings with which Kafka creates the topics whose partition count places groups and transactions.
var partitionCountKeys = map[string]string{
	store.OffsetsTopic:      "offsets.topic.num.partitions",
	store.TransactionsTopic: "transaction.state.log.num.partitions",
	store.ShareStateTopic:   "share.coordinator.state.topic.num.partitions",
}

// Survivor is what one node knows: its copy of the metadata, and an inventory
// of its partitions. Its JSON is the content of a backup, so fields may only be added.
type Survivor struct {
	ClusterID string    `json:"cluster_id"`
	NodeID    int32     `json:"node_id"`
	Taken     time.Time `json:"taken"`
	Running   bool      `json:"running"`
	ZooKeeper bool      `json:"zookeeper"`
	// Settings are the few static ones that a recovery reads. The map is nil if server.properties was not given.
	Settings map[string]string `json:"settings"`
	// AllDirs means that the dirs are those of server.properties, and Unmounted lists the empty ones.
	AllDirs   bool     `json:"all_dirs"`
	Unmounted []string `json:"unmounted"`
	Dirs      []Dir    `json:"dirs"`
	// Copy is nil if there is no metadata to read. NoCopy then says why.
	Copy   *Copy  `json:"metadata"`
	NoCopy string `json:"no_metadata,omitempty"`
	// Tail is what is legible after damage has ended the Copy, or left none.
	Tail *store.MetadataTail `json:"after_damage,omitempty"`
	// FlexibleTransactions means that transaction.version was above 0. It is looked for only if there is no Copy.
	FlexibleTransactions bool `json:"flexible_transactions,omitempty"`

	source  string
	copyErr error
	// options open the node again. They are nil for a backup.
	options *store.Options
}

// Dir is the inventory of one log dir.
type Dir struct {
	Path          string     `json:"path"`
	ID            kraft.UUID `json:"id"`
	HoldsMetadata bool       `json:"holds_metadata"`
	Replicas      []Replica  `json:"replicas"`
}

// Replica is one partition directory.
type Replica struct {
	store.TopicPartition
	store.PartitionSummary
	Name    string     `json:"name"` // of the directory
	Role    store.Role `json:"role,omitempty"`
	Problem string     `json:"problem,omitempty"` // what could not be read
}

// Copy is one copy of the metadata.
type Copy struct {
	Start        store.LogPoint `json:"start"`
	End          store.LogPoint `json:"end"`
	HighestEpoch int32          `json:"highest_epoch"`
	StaticVoters []int32        `json:"static_voters"`
	Voters       []Voter        `json:"voters"`
	Removed      []kraft.UUID   `json:"removed_topics"`
	Damage       string         `json:"damage,omitempty"`
	// Records are the state, as the data records of a snapshot. Only a backup has them.
	Records [][]byte `json:"records"`

	state *kraft.State
	// amended is set once the state has records from after End.
	amended bool
}

// Survey reads a node's metadata and takes the inventory of its partitions.
func Survey(ctx context.Context, node *store.Node, options store.Options, now time.Time) (*Survivor, error) {
	s, err := identify(node, options, now)
	if err != nil {
		return nil, err
	}
	if err := s.readCopy(ctx, node.MetadataLog); err != nil {
		return nil, err
	}
	s.Dirs = inventory(ctx, node)
	s.FlexibleTransactions = s.Copy == nil && hasFlexibleTransactions(ctx, node)
	return s, ctx.Err()
}

// hasFlexibleTransactions looks for a value of __transaction_state in a version that only Kafka 4.0 and later write.
func hasFlexibleTransactions(ctx context.Context, node *store.Node) bool {
	for _, d := range node.Dirs {
		for _, p := range d.LoadedLogs() {
			if p.Topic != store.TransactionsTopic {
				continue
			}
			log, err := p.Log()
			if err != nil {
				continue // the inventory names what cannot be read
			}
			decoder := log.NewDecoder()
			for batch, err := range log.Batches(0, store.Checked) {
				if err != nil || ctx.Err() != nil {
					break
				}
				records, _ := decoder.Records(batch.Batch) // none, if the batch is damaged
				if slices.ContainsFunc(records, func(r record.Record) bool { return len(r.Value) > 1 && r.Value[1] > 0 }) {
					return true
				}
			}
		}
	}
	return false
}

func identify(node *store.Node, options store.Options, now time.Time) (*Survivor, error) {
	s := &Survivor{
		NodeID:  noNode,
		Taken:   now.UTC(),
		Running: node.Running(),
		AllDirs: len(options.LogDirs) == 0,
		options: &options,
	}
	if s.source = options.ServerProperties; !s.AllDirs || s.source == "" {
		s.source = node.Dirs[0].Path
	}
	if err := node.CheckOneNode(); err != nil {
		return nil, err
	}
	for _, d := range node.Dirs {
		if d.Unformatted() {
			s.Unmounted = append(s.Unmounted, d.Path)
			continue
		}
		if !d.HasIdentity() && len(d.Partitions)+len(d.Leftovers) == 0 {
			continue // a copy of the metadata log alone
		}
		id, err := d.Identity()
		if err != nil {
			return nil, err
		}
		s.NodeID, s.ClusterID, s.ZooKeeper = id.NodeID, id.ClusterID, !id.KRaft
	}
	if node.ServerProperties != nil {
		s.Settings = map[string]string{}
		for key := range node.Static.Values {
			if key == keyRoles || key == keyVoters || key == keyBootstrap || strings.HasSuffix(key, ".num.partitions") ||
				isInternalTopicSetting(key) {
				s.Settings[key] = setting(node, key)
			}
		}
	}
	return s, nil
}

func setting(node *store.Node, key string) string { return strings.TrimSpace(node.Static.Values[key]) }

// readCopy fails only if the copy cannot be accessed, or is too new. A copy that is absent or damaged is recorded in the survivor.
func (s *Survivor) readCopy(ctx context.Context, find func() (*store.Partition, error)) error {
	log, err := find()
	var read *store.MetadataCopy
	if err == nil {
		read, err = log.MetadataCopy(ctx)
	}
	if errors.As(err, new(*os.PathError)) || store.IsOutdated(err) || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	if err != nil {
		s.copyErr, s.NoCopy = err, err.Error()
		if log == nil || !store.IsDamage(err) {
			return nil
		}
		return s.readTail(ctx, log, store.LogPoint{})
	}
	s.Copy = &Copy{
		Start: read.Start, End: read.End, HighestEpoch: read.HighestEpoch, StaticVoters: read.StaticVoters,
		Voters: votersOf(read.Voters), Removed: read.RemovedTopics(), state: read.State,
	}
	if read.Damage == nil {
		return nil
	}
	s.Copy.Damage = read.Damage.Error()
	return s.readTail(ctx, log, read.End)
}

func (s *Survivor) readTail(ctx context.Context, log *store.Partition, replayed store.LogPoint) error {
	tail, err := log.MetadataTail(ctx, replayed.Offset)
	if err != nil {
		return err
	}
	// Damage hides nothing if it is only in a snapshot that was not needed.
	if len(tail.Gaps) > 0 || tail.End.Offset > replayed.Offset {
		s.Tail = tail
	}
	return nil
}

// checkKnown refuses metadata of which a snapshot by this code would drop a part.
func (s *Survivor) checkKnown() error {
	switch {
	case s.Copy == nil:
		return nil
	case s.Copy.state.MetadataVersion() > kraft.LevelLatest:
		return fmt.Errorf("%s has metadata.version level %d, and this kdir knows the levels up to %d; use a newer kdir",
			s.source, s.Copy.state.MetadataVersion(), kraft.LevelLatest)
	case s.Copy.state.Refusal() != nil:
		return fmt.Errorf("the metadata of %s cannot be used: %w", s.source, s.Copy.state.Refusal())
	}
	return nil
}

func inventory(ctx context.Context, node *store.Node) (dirs []Dir) {
	for _, d := range node.Dirs {
		if d.Unformatted() {
			continue
		}
		replicas := store.Each(d.LoadedLogs(), func(p *store.Partition) Replica {
			r := Replica{TopicPartition: p.TopicPartition, Name: filepath.Base(p.Path), Role: p.Role}
			if ctx.Err() != nil {
				return r
			}
			var err error
			if r.PartitionSummary, err = store.Reread(p.Summary); p.Vanished(err) {
				r.Role = store.Deleting
			} else if err != nil {
				r.Problem = failure.Text(err)
			}
			return r
		})
		replicas = slices.DeleteFunc(replicas,
			func(r Replica) bool { return r.Role == store.Deleting || r.Topic == store.MetadataTopic })
		dirs = append(dirs, Dir{Path: d.Path, ID: d.ID(), HoldsMetadata: d.MetadataLog() != nil, Replicas: replicas})
	}
	return dirs
}

func (s *Survivor) replicaCount() (count int) {
	for _, d := range s.Dirs {
		count += len(d.Replicas)
	}
	return count
}

func (s *Survivor) isBackup() bool { return s.options == nil }

// Open reads a survivor: a backup, a server.properties, a log dir, or a copy of __cluster_metadata-0 by itself.
func Open(ctx context.Context, path string, base store.Options, now time.Time) (*Survivor, error) {
	if path == "" || path == "-" {
		return nil, failure.Invalid("--from takes the path of a backup, a server.properties or a log dir")
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.IsDir() && !strings.HasSuffix(path, ".properties"), isBackupFile(path):
		return loadBackup(path)
	case filepath.Base(path) == "meta.properties":
		return nil, failure.Invalid("%s is not a server.properties; pass its directory", path)
	case strings.HasPrefix(filepath.Base(path), logName):
		s := &Survivor{NodeID: noNode, Taken: now.UTC(), source: path}
		return s, s.readCopy(ctx, func() (*store.Partition, error) { return store.OpenPartition(path, base) })
	}
	options := base.At(path)
	node, err := store.Open(options)
	if err != nil {
		return nil, err
	}
	return Survey(ctx, node, options, now)
}

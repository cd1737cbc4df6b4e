package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/settings"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/storetest"
)

type planFunc func(context.Context, *Editor) (*Plan, error)

func optionsOn(disk *storetest.Disk) store.Options {
	return store.Options{LogDirs: []string{filepath.Join(disk.Root, "data")}, FS: disk}
}

func run(ctx context.Context, disk *storetest.Disk, plan planFunc) (err error) {
	w, err := store.Format(optionsOn(disk), nil, time.Now())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	cluster := onDisk(w.Node)
	steps, err := plan(ctx, cluster)
	if err != nil {
		return err
	}
	_, err = steps.Apply(ctx, change.Env{Writer: w})
	return err
}

// summary is the metadata in one line: each topic's partitions and configs.
func summary(t *testing.T, node *store.Node) string {
	t.Helper()
	m, err := node.Metadata()
	storetest.Must(t, err)
	var topics []string
	for _, name := range slices.Sorted(maps.Keys(m.Topics)) {
		topics = append(
			topics,
			fmt.Sprintf("%s:%d%s", name, len(m.Topics[name].Partitions),
				strings.TrimPrefix(fmt.Sprint(m.TopicConfigs[name]), "map")),
		)
	}
	return strings.Join(topics, " ")
}

// checkLoadable checks the disk against what a broker's loader asks, and returns the summary.
func checkLoadable(t *testing.T, disk *storetest.Disk) (*store.Node, string) {
	t.Helper()
	node, err := store.Open(optionsOn(disk))
	storetest.Must(t, err)
	storetest.Must(t, node.CheckCheckpoints())
	m, err := node.Metadata()
	storetest.Must(t, err)
	for _, p := range slices.Concat(node.Partitions(), node.Dirs[0].Leftovers) {
		id, err := p.TopicID()
		storetest.Must(t, err)
		topic := m.TopicByID(id)
		if p.Role == store.Current && !m.WasRemoved(id) && (topic == nil || topic.Partitions[p.Partition] == nil) {
			t.Errorf("the broker would mark %s as stray", p.Path)
		}
	}
	for _, topic := range []string{"kept", "old"} {
		if m.Topics[topic] == nil {
			continue
		}
		log, err := node.Partition(store.TopicPartition{Topic: topic}).Log()
		storetest.Must(t, err)
		if end, err := log.EndOffset(); err != nil || end != 2 {
			t.Errorf("%s ends at %d, %v", topic, end, err)
		}
	}
	return node, summary(t, node)
}

func checkFinished(t *testing.T, disk *storetest.Disk, want string) {
	t.Helper()
	node, got := checkLoadable(t, disk)
	m, _ := node.Metadata()
	partitions := 0
	for _, topic := range m.Topics {
		partitions += len(topic.Partitions)
	}
	if got != want || len(node.Partitions()) != partitions || len(node.Dirs[0].Leftovers) > 0 {
		t.Errorf("the node has %q in %d directories and %d leftovers; want %q", got, len(node.Partitions()),
			len(node.Dirs[0].Leftovers), want)
	}
	if _, listed, _ := node.Dirs[0].Checkpoint(store.LogStarts,
		store.TopicPartition{Topic: "old"}); listed != (m.Topics["old"] != nil) {
		t.Errorf("the log start of old-0 is listed: %t", listed)
	}
}

func creating(ctx context.Context, c *Editor) (*Plan, error) {
	return PlanCreate(ctx, c, []NewTopic{{Name: "new", Partitions: 2, Configs: map[string]string{"retention.ms": "5"}}}, true)
}

func TestEveryChangeSurvivesACrashAtEveryWrite(t *testing.T) {
	path := filepath.Join(t.TempDir(), "topics.toml")
	storetest.Must(t,
		os.WriteFile(path, []byte("[topics.kept]\npartitions = 2\n[topics.new]\nconfigs = { retention.ms = 5 }"), 0o600))
	file, err := settings.Load(path, nil)
	storetest.Must(t, err)
	const before = "kept:1[] old:2[]"
	for name, c := range map[string]struct {
		plan planFunc
		// states are those that a crash may leave besides the first; the last is the result.
		states []string
	}{
		"create": {creating, []string{"kept:1[] new:2[retention.ms:5] old:2[]"}},
		"grow": {func(ctx context.Context, c *Editor) (*Plan, error) {
			return PlanGrow(ctx, c, []string{"kept"}, 3, nil)
		}, []string{"kept:3[] old:2[]"}},
		"configs": {func(ctx context.Context, c *Editor) (*Plan, error) {
			return PlanConfigs(ctx, c, view.TopicEntities([]string{"kept"}), map[string]string{"segment.ms": "1", "flush.ms": "2"}, nil)
		}, []string{"kept:1[flush.ms:2 segment.ms:1] old:2[]"}},
		"delete": {func(ctx context.Context, c *Editor) (*Plan, error) {
			names, err := SelectForDeletion(ctx, c, filter.Filter{Topics: []string{"old"}}, true)
			storetest.Must(t, err)
			return PlanDelete(ctx, c, names, false)
		}, []string{"kept:1[]"}},
		"apply": {func(ctx context.Context, c *Editor) (*Plan, error) {
			return ApplyOptions{}.Plan(ctx, c, file)
		}, []string{"kept:2[] old:2[]", "kept:2[] new:1[retention.ms:5] old:2[]"}},
	} {
		t.Run(name, func(t *testing.T) {
			fill := func(log *storetest.Log) {
				log.Add(storetest.Record(1, "k", "v"), storetest.Record(2, "k", "v"))
				log.Start = 1
			}
			dir := storetest.Build(
				t,
				storetest.Node{Topics: []storetest.Topic{{Name: "kept", Fill: fill}, {Name: "old", Partitions: 2, Fill: fill}}},
			)
			storetest.Sweep{
				Run: func(disk *storetest.Disk) error { return run(t.Context(), disk, c.plan) },
				Survived: func(t *testing.T, disk *storetest.Disk) {
					if _, got := checkLoadable(t, disk); got != before && !slices.Contains(c.states, got) {
						t.Errorf("half a change is in the metadata: %s", got)
					}
				},
				Completed: func(t *testing.T, disk *storetest.Disk) { checkFinished(t, disk, c.states[len(c.states)-1]) },
			}.Over(t, storetest.LoadDisk(t, dir))
		})
	}
}

func TestMakingANodeSurvivesACrashAtEveryWrite(t *testing.T) {
	const want = "new:2[retention.ms:5]"
	storetest.Sweep{
		Run: func(disk *storetest.Disk) error { return run(t.Context(), disk, creating) },
		Survived: func(t *testing.T, disk *storetest.Disk) {
			unmade, err := store.NeedsFormat(optionsOn(disk))
			if storetest.Must(t, err); unmade {
				return
			}
			if node, got := checkLoadable(t, disk); got != "" && got != want || !node.Standalone() ||
				node.ServerProperties == nil {
				t.Errorf("a node that counts as made has %q, and is standalone: %t", got, node.Standalone())
			}
		},
		Completed: func(t *testing.T, disk *storetest.Disk) { checkFinished(t, disk, want) },
	}.Over(t, storetest.LoadDisk(t, t.TempDir()))
}

func TestAFullDiskLeavesTheMetadataAsItWas(t *testing.T) {
	disk := storetest.LoadDisk(t, storetest.Build(t, storetest.Node{}))
	disk.SetFree(0)
	err := run(t.Context(), disk, func(ctx context.Context, c *Editor) (*Plan, error) {
		return PlanCreate(ctx, c, []NewTopic{{Name: "new", Partitions: 500}}, false)
	})
	if _, got := checkLoadable(t, disk); err == nil || !strings.Contains(failure.Text(err), "--until-free") || got != "" {
		t.Errorf("%v, leaving %q", err, got)
	}
}

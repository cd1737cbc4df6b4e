//go:build interop

package interop

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdir/cmd"
	"kdir/interop/internal/kafka"
)

// outcome is a cell of the table. The zero value is a command that does its work and exits 0.
type outcome struct {
	unchanged bool   // no file may differ afterwards
	reason    string // if set, the command must fail and say this
}

// row has the outcome of each writing, by its name, that does not simply work.
type row map[string]outcome

// cell refuses, in every row, what only a running cluster can do.
func (r row) cell(w writing) outcome {
	if slices.Contains([]string{"transactions abort", "replicas balance", "replicas elect"}, w.command) {
		return outcome{true, "only a running cluster"}
	}
	return r[w.name()]
}

func (r row) with(o outcome, names ...string) row {
	r = maps.Clone(r)
	for _, name := range names {
		r[name] = o
	}
	return r
}

func (r row) refuses(reason string, names ...string) row {
	return r.with(outcome{true, reason}, names...)
}
func (r row) partly(reason string, names ...string) row {
	return r.with(outcome{false, reason}, names...)
}
func (r row) idle(names ...string) row { return r.with(outcome{true, ""}, names...) }

var (
	changeTopics   = []string{"topics create", "topics alter", "topics apply", "topics delete", "kafka-topics"}
	changeMetadata = append([]string{"configs alter", "kafka-configs", "acls add", "acls remove"}, changeTopics...)
	changeGroups   = []string{"groups reset-offsets", "groups delete", "kafka-consumer-groups"}
	changeReplicas = append([]string{"records delete", "kafka-delete-records", "records append"}, changeGroups...)
	changeLone     = []string{"records delete, one local replica", "records append, one local replica"}

	oneDir    = row{}.refuses("not one of the node's log dirs", "log-dirs move", "log-dirs balance")
	clustered = row{}.refuses("only a part of a cluster",
		"topics restore").refuses("cannot be undeleted in place", "topics undelete")
	onlyBroker = clustered.refuses("only a broker", changeMetadata...).refuses("only a broker", "metadata recover")
)

// nodeKinds is the table, slowest first.
var nodeKinds = []nodeKind{
	{
		name: "three brokers", start: dedicated,
		onBroker: onlyBroker.refuses("3 replicas", changeReplicas...),
		onController: oneDir.refuses("only a controller", changeMetadata...).
			refuses("only a part of a cluster", "topics restore").refuses("only a controller", "topics undelete").
			refuses("3 replicas", "records append", "groups reset-offsets").
			refuses("in none of the directories given", "groups delete", "kafka-consumer-groups").
			refuses("no such partition here", "kafka-delete-records").
			refuses("on another node", "records append, one local replica").
			refuses("no topic matches", "records delete", "records delete, one local replica",
				"segments roll", "segments repair, index", "segments repair, epochs").
			idle("records erase", "retention run", "compact run", "log-dirs repair", "log-dirs repair, recover"),
	},
	{name: "migrated", start: withZooKeeper, settle: func(s *site) { s.Migrate() }, onBroker: onlyBroker},
	{name: "migrated then 4.4", fullOnly: true, start: withZooKeeper, settle: migrateAndUpgrade, onBroker: onlyBroker},
	{
		name: "tiered", tiered: true, start: startTiered, settle: awaitUploads,
		onBroker: row{}.refuses("tiered storage", "records delete", "kafka-delete-records").
			partly("the remote part", "records erase"),
	},
	{
		name: "ZooKeeper", fullOnly: true, start: withZooKeeper, blind: true,
		onBroker: clustered.refuses("ZooKeeper-era", slices.Concat(changeMetadata, changeReplicas, changeLone)...).
			refuses("not for a KRaft node", "metadata recover"),
	},
	{name: "container", start: container(brokerUser + 1), handicap: shareWithGroup},
	{name: "container as its user", fullOnly: true, start: container(brokerUser)},
	{name: "combined", fullOnly: true, start: combined(kafka.V4), onBroker: oneDir},
	{name: "JBOD", fullOnly: true, start: combined(kafka.V4, twoDirs, "metadata.log.dir=meta")},
	{
		name:     "one dir missing",
		start:    combined(kafka.V4, twoDirs, "metadata.log.dir=meta"),
		handicap: unmountLastDir,
		onBroker: row{}.refuses(
			"last ran with 2 log dirs",
			append([]string{"log-dirs move", "log-dirs balance", "topics restore", "topics undelete"}, changeTopics...)...).
			refuses("mount its disk", "metadata recover").
			partly("not everything was searched", "records erase").
			partly("cannot fix", "log-dirs repair", "log-dirs repair, recover"),
	},
	{name: "3.3", start: combined(kafka.V33), onBroker: oneDir},
	{name: "4.0", fullOnly: true, start: startKafka40},
}

func TestNodeTableHasEveryWritingCommand(t *testing.T) {
	t.Parallel()
	var writers, tried, names []string
	for todo := cmd.Root().Commands(); len(todo) > 0; todo = append(todo[1:], todo[0].Commands()...) {
		if todo[0].Flags().Lookup("audit-log") != nil && todo[0].Parent().Name() != "backups" { // those touch no node
			writers = append(writers, strings.TrimPrefix(todo[0].CommandPath(), "kdir "))
		}
	}
	for _, w := range writings {
		tried, names = append(tried, w.command), append(names, w.name())
	}
	slices.Sort(writers)
	slices.Sort(tried)
	if diff := cmp.Diff(writers, slices.Compact(tried)); diff != "" {
		t.Errorf("commands (-that write +in writings):\n%s", diff)
	}
	for _, kind := range nodeKinds {
		for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(kind.onBroker)), maps.Keys(kind.onController)) {
			if !slices.Contains(names, name) {
				t.Errorf("%s: no writing is named %q", kind.name, name)
			}
		}
		if kind.onBroker["retention run"].unchanged || kind.onBroker["compact run"].unchanged {
			t.Errorf("%s: retention and compaction must run wherever there is data", kind.name)
		}
	}
}

func eachNodeKind(t *testing.T, test func(*site)) {
	for _, kind := range nodeKinds {
		if kafka.Full || !kind.fullOnly {
			t.Run(kind.name, func(t *testing.T) {
				t.Parallel()
				test(newSite(t, kind))
			})
		}
	}
}

// The rest of a cluster runs while kdir works on the broker.
func TestNodeTableInSequence(t *testing.T) {
	t.Parallel()
	eachNodeKind(t, func(s *site) {
		s.broker.Stop()
		if s.kind.onController != nil {
			s.Controller.Stop()
			for _, w := range writings {
				s.try(w, s.Controller, s.kind.onController)
			}
			s.Controller.Start()
		}
		for _, w := range writings {
			s.try(w, s.broker, s.kind.onBroker)
		}
		backup, saved := s.backUpLone(), s.want.records["trimmed-lone"]
		s.verifyServed()
		s.compactThroughCluster()
		s.restoreBesideBroker(backup, saved)
	})
}

// try runs a writing on a stopped node, and holds it to its cell in the row.
func (s *site) try(w writing, node *kafka.Node, r row) {
	t, want, a := s.t, r.cell(w), w.prepare(s)
	if a.damaged != "" && node == s.broker {
		if a.garbage == "" {
			must(t, os.Remove(a.damaged))
		} else {
			must(t, os.WriteFile(a.damaged, []byte(a.garbage), 0))
		}
	}
	if s.kind.handicap != nil {
		defer s.kind.handicap(s)()
	}
	before := nodeFiles(t, node)
	command := node.KdirCommand(strings.Fields(w.command + " " + a.args + " --yes")...)
	command.Stdin = strings.NewReader(a.input)
	result := kafka.Run(t, command)
	changes := cmp.Diff(before, nodeFiles(t, node))

	if failed := result.Code != 0; failed != (want.reason != "") || !strings.Contains(result.Stderr, want.reason) ||
		want.unchanged != (changes == "") {
		t.Errorf("%s: want %+v, got exit %d\nstdout: %.2000s\nstderr: %.2000s\nchanges: %.2000s", w.name(), want, result.Code,
			result.Stdout, result.Stderr, changes)
	} else if !want.unchanged {
		a.worked(result)
	}
}

// nodeFiles describes each of a node's files by its owner, mode and content.
func nodeFiles(t *testing.T, node *kafka.Node) map[string]string {
	files := map[string]string{}
	must(t, filepath.WalkDir(node.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() == ".lock" {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		var content []byte
		if !entry.IsDir() {
			content, err = os.ReadFile(path)
		}
		files[path] = fmt.Sprintf("%d %v %x", info.Sys().(*syscall.Stat_t).Uid, info.Mode(), sha256.Sum256(content))
		return err
	}))
	return files
}

//go:build interop

package interop

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kdir/interop/internal/kafka"
	"kdir/store/storetest"
)

const (
	cleanFixture  = "kraft-4.4"
	killedFixture = "kraft-4.4-jbod-killed"
)

// damageRow is one way to damage a fixture, and all that must follow from it.
type damageRow struct {
	name    string
	fixture string // cleanFixture by default
	always  bool   // the others run only under interop-full
	damage  func(damaged)

	// findings are what log-dirs check reports, as "kind effect", each once.
	findings []string
	// unrepaired is how many records of orders-0 the broker serves as it is, or 0 for not asking.
	unrepaired int
	// cleaner is set if only the log cleaner meets the damage.
	cleaner bool

	// fix is what an operator does. By default that is log-dirs repair.
	fix func(damaged)
	// lost tells the records that no repair can keep, and back how many deleted ones return.
	lost func(kafka.Record) bool
	back int
}

// damaged is a node and the means to damage it. Paths start at the fixture's top.
type damaged struct {
	*kafka.Node
	t *testing.T
}

func (d damaged) path(name string) string { return filepath.Join(d.Dir, name) }

func (d damaged) read(name string) []byte {
	data, err := os.ReadFile(d.path(name))
	must(d.t, err)
	return data
}

func (d damaged) write(name, content string) {
	must(d.t, os.MkdirAll(filepath.Dir(d.path(name)), 0o755))
	if os.Chmod(d.path(name), 0o644) == nil && strings.HasSuffix(name, ".checkpoint") {
		defer func() { must(d.t, os.Chmod(d.path(name), 0o400)) }()
	}
	must(d.t, os.WriteFile(d.path(name), []byte(content), 0o644))
}

func (d damaged) zero(name string) { d.write(name, strings.Repeat("\x00", len(d.read(name)))) }

func (d damaged) replace(name, old, replacement string) {
	if !strings.Contains(string(d.read(name)), old) {
		d.t.Fatalf("%s has no %q", name, old)
	}
	d.write(name, strings.ReplaceAll(string(d.read(name)), old, replacement))
}

func (d damaged) flip(name string, position int) {
	data := d.read(name)
	data[position] ^= 0xff
	d.write(name, string(data))
}

func (d damaged) tear(name string) { d.write(name, string(d.read(name)[:len(d.read(name))-10])) }

func (d damaged) remove(patterns ...string) {
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(d.path(pattern))
		if len(paths) == 0 {
			d.t.Fatalf("nothing matches %s", pattern)
		}
		for _, path := range paths {
			must(d.t, os.RemoveAll(path))
		}
	}
}

func (d damaged) rename(from, to string) { must(d.t, os.Rename(d.path(from), d.path(to))) }

func (d damaged) copyDir(from, to string) { must(d.t, os.CopyFS(d.path(to), os.DirFS(d.path(from)))) }

// moveTo puts a dir on another volume, and a link in its place.
func (d damaged) moveTo(name, volume string) {
	kafka.Run(d.t, exec.Command("mv", d.path(name), volume)).OK()
	must(d.t, os.Symlink(filepath.Join(volume, name), d.path(name)))
}

// value returns a key of a meta.properties.
func (d damaged) value(name, key string) string {
	_, rest, _ := strings.Cut(string(d.read(name)), "\n"+key+"=")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func (d damaged) repair(args ...string) {
	d.t.Helper()
	d.Kdir(append([]string{"log-dirs", "repair"}, args...)...).OK()
}

// check returns what log-dirs check predicts, and its findings in the form of damageRow.
func (d damaged) check() (willStart bool, findings []string) {
	d.t.Helper()
	var report struct {
		WillStart bool `json:"will_start"`
		Findings  []struct{ Kind, Effect string }
	}
	result := d.Kdir("log-dirs", "check", "-o", "json")
	result.JSON(&report)
	result.Exits(min(len(report.Findings), 1) * 3)
	for _, f := range report.Findings {
		findings = append(findings, f.Kind+" "+f.Effect)
	}
	slices.Sort(findings)
	return report.WillStart, slices.Compact(findings)
}

func (row damageRow) open(t *testing.T) damaged {
	d := damaged{kafka.Open(t, kafka.V4, storetest.Fixture(t, cmp.Or(row.fixture, cleanFixture))), t}
	row.damage(d)
	return d
}

func TestDamageTable(t *testing.T) {
	t.Parallel()
	for _, row := range slices.Concat(segmentDamage, checkpointDamage, identityDamage, layoutDamage, settingDamage, metadataDamage, hostDamage) {
		if !row.always && !kafka.Full {
			continue
		}
		t.Run(row.name, func(t *testing.T) {
			t.Parallel()
			t.Run("predicted", row.predicted)
			t.Run("repaired", row.repaired)
		})
	}
}

func (row damageRow) predicted(t *testing.T) {
	d := row.open(t)
	willStart, findings := d.check()
	if want := slices.Sorted(slices.Values(row.findings)); !slices.Equal(findings, want) {
		t.Errorf("check found %q, want %q", findings, want)
	}
	var overrides []string
	if !willStart { // a controller that is never elected leaves the broker waiting
		overrides = append(overrides, "initial.broker.registration.timeout.ms=30000")
	}
	if row.cleaner {
		overrides = append(overrides, kafka.RunCleaner)
	}
	err := d.TryStart(overrides...)
	defer d.Kill()
	switch {
	case willStart && err != nil:
		t.Fatalf("check said that it starts, but %v", err)
	case !willStart:
		d.WaitForExit() // some files are read just after the start is announced
		if len(d.Complaints()) == 0 {
			t.Error("the broker ended without a word")
		}
		return
	}
	offline := slices.ContainsFunc(findings, func(f string) bool { return strings.HasSuffix(f, " fails_dir") })
	if offline {
		d.WaitForLog(`Stopping serving (logs|replicas) in dir|Error while reading meta.properties`)
	} else {
		d.Offsets("orders")
	}
	if row.unrepaired > 0 {
		served := slices.DeleteFunc(d.Consume(kafka.Uncommitted, "orders"), func(r kafka.Record) bool { return r.Partition != 0 })
		if len(served) != row.unrepaired {
			t.Errorf("unrepaired, the broker serves %d records of orders-0, want %d", len(served), row.unrepaired)
		}
	}
	if !d.Running() {
		t.Error("check said that it starts, but it has halted")
	}
}

func (row damageRow) repaired(t *testing.T) {
	d := row.open(t)
	if row.fix == nil {
		d.repair()
	} else {
		row.fix(d)
	}
	if _, findings := d.check(); len(findings) > 0 {
		t.Errorf("after the repair, check finds %q", findings)
	}
	want := storetest.ExpectedRecords(t, d.Dir)
	if row.lost != nil {
		want = slices.DeleteFunc(want, row.lost)
	}
	d.Adopt()
	d.Start()
	got := d.Consume(kafka.Uncommitted)
	served := len(got)
	first := want[slices.IndexFunc(want, func(r kafka.Record) bool { return r.Topic == "trimmed" })].Offset
	got = slices.DeleteFunc(got, func(r kafka.Record) bool { return r.Topic == "trimmed" && r.Offset < first })
	if served-len(got) != row.back {
		t.Errorf("%d deleted records came back, want %d", served-len(got), row.back)
	}
	if diff := kafka.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	d.CheckWritable("orders")
	d.Stop()
	d.CheckLog()
}

func TestCheckFindsNothingBesideABusyBroker(t *testing.T) {
	t.Parallel()
	node := kafka.Format(t, kafka.V4, "log.dirs=a,b", "log.segment.delete.delay.ms=50",
		"metadata.log.max.record.bytes.between.snapshots=1024")
	node.Start(kafka.RunRetention, kafka.RunCleaner)
	node.CreateTopic("compacted", 2, kafka.V4.SegmentBytes(4096), "cleanup.policy=compact", "min.cleanable.dirty.ratio=0.01")
	node.CreateTopic("short", 2, kafka.V4.SegmentBytes(4096), "retention.bytes=8192")

	done, checks := make(chan struct{}), make(chan int)
	go func() {
		for n := 0; ; n++ {
			select {
			case <-done:
				checks <- n
				return
			default:
			}
			if output, err := kafka.KdirCommand(t, "log-dirs", "check",
				"--server-properties", node.Properties).CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, output)
			}
		}
	}()
	defer func() {
		close(done)
		t.Logf("%d checks", <-checks)
	}()
	for round := range uint64(4) {
		node.CreateTopic("passing", 4)
		for _, topic := range []string{"compacted", "short", "passing"} {
			node.Produce(kafka.Workload{Topic: topic, Seed: round, Batches: 100, Keys: 20})
		}
		_, err := node.Admin().DeleteTopic(node.Context(), "passing")
		must(t, err)
	}
	node.WaitForLog(`Swapping in cleaned segment`)
}

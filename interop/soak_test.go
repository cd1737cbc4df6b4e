//go:build interop && full

package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
	"kdir/store/storetest"
)

const (
	soakSteps      = 240
	soakPartitions = 2
	soakDay        = 24 * time.Hour
)

// TestSoak mixes kdir's writing commands, kill -9 of kdir, and real broker runs
// on one node. After every step, each record that no policy could remove must
// be there, and none that was gone may be back. SOAK_SEED picks another walk.
func TestSoak(t *testing.T) {
	t.Parallel()
	seed, _ := strconv.ParseUint(os.Getenv("SOAK_SEED"), 10, 64)
	s := &soak{
		t: t, random: rand.New(rand.NewPCG(seed, 10)), node: kafka.Start(t, kafka.V4, "log.dirs=disk1,disk2"),
		topics: map[string]*soakTopic{}, took: map[string]time.Duration{}, counts: map[string]int{},
	}
	s.node.Stop()
	s.create("keep", &soakTopic{}, "retention.ms=-1")
	s.create("aged", &soakTopic{retention: 10 * soakDay}, "retention.ms=10d")
	s.create("keyed", &soakTopic{}, "cleanup.policy=compact")
	steps := []func(){
		s.append, s.append, s.append, s.append, s.append, s.roll, s.retain, s.retain, s.compact, s.compact,
		s.deleteRecords, s.alterRetention, s.recreate, s.move, s.repair, s.runBroker,
	}
	for s.step = range soakSteps {
		steps[s.random.IntN(len(steps))]()
		s.check("kdir", s.read())
	}
	s.runBroker()
	s.node.Kdir("segments", "verify", "--deep").OK()
	t.Logf("%d steps and %d records: %v", soakSteps, s.written, s.counts)
	if s.counts["killed"] == 0 || s.counts["records removed"] == 0 {
		t.Error("the walk killed or removed nothing, so it proves too little")
	}
}

type soak struct {
	t       *testing.T
	random  *rand.Rand
	node    *kafka.Node
	topics  map[string]*soakTopic
	step    int
	written int
	took    map[string]time.Duration // by command, to aim the kills
	counts  map[string]int
}

type soakTopic struct {
	retention time.Duration // 0 for unlimited
	logs      [soakPartitions]soakLog
}

type soakLog struct {
	records []soakRecord
	end     int64
}

type soakRecord struct {
	kafka.Record
	mayGo bool // a policy has had the chance to remove it
}

// kdir runs a command, and kills one in three part-way. It tells whether the command finished.
func (s *soak) kdir(input []byte, args ...string) bool {
	name := args[0] + " " + args[1]
	s.counts[name]++
	command := kafka.KdirCommand(s.t, append(args, "--yes", "--server-properties", s.node.Properties)...)
	var output bytes.Buffer
	command.Stdin, command.Stdout, command.Stderr = bytes.NewReader(input), &output, &output
	began, kill, share := time.Now(), s.random.IntN(3) == 0, 0.3+0.7*s.random.Float64()
	if err := command.Start(); err != nil {
		s.t.Fatal(err)
	}
	if kill && s.took[name] > 0 {
		defer time.AfterFunc(time.Duration(share*float64(s.took[name])), func() { _ = command.Process.Kill() }).Stop()
	}
	switch err := command.Wait(); {
	case !command.ProcessState.Exited():
		s.counts["killed"]++
		return false
	case err != nil:
		s.t.Fatalf("step %d: kdir %v: %v\n%s", s.step, args, err, &output)
	}
	s.took[name] = time.Since(began)
	return true
}

// complete runs a command again until it gets to its end.
func (s *soak) complete(args ...string) {
	for !s.kdir(nil, args...) {
		s.counts["run again"]++
	}
}

func (s *soak) pick() (name string, topic *soakTopic, partition int) {
	names := slices.Sorted(maps.Keys(s.topics))
	name = names[s.random.IntN(len(names))]
	return name, s.topics[name], s.random.IntN(soakPartitions)
}

func (s *soak) create(name string, topic *soakTopic, config string) {
	s.complete("topics", "create", "--if-not-exists", "--topic", name, "--partitions", strconv.Itoa(soakPartitions),
		"--config", config, "--config", kafka.V4.SegmentBytes(30_000))
	s.topics[name] = topic
}

func (s *soak) recreate() {
	s.complete("topics", "delete", "--if-exists", "--topic", "scratch")
	s.create("scratch", &soakTopic{}, "retention.ms=-1")
}

// invent returns the next records of a partition. Half of all batches are days old.
func (s *soak) invent(name string, partition int) (records []soakRecord) {
	at := time.Now().Add(-time.Duration(max(s.random.IntN(40)-20, 0))*soakDay - time.Hour)
	for i := range 1 + s.random.IntN(400) {
		s.written++
		r := kafka.Record{
			Topic:     name,
			Partition: int32(partition),
			Offset:    s.topics[name].logs[partition].end + int64(i),
			Timestamp: at.UnixMilli(),
			Key:       fmt.Appendf(nil, "key-%d", s.random.IntN(300)),
			Value:     fmt.Appendf(nil, "%d-%x", s.written, s.random.Uint64()),
		}
		if s.random.IntN(10) == 0 {
			r.Value = nil
		}
		records = append(records, soakRecord{Record: r})
	}
	return records
}

func (l *soakLog) add(records []soakRecord) {
	l.records, l.end = append(l.records, records...), l.end+int64(len(records))
}

func (s *soak) append() {
	name, topic, partition := s.pick()
	records, log := s.invent(name, partition), &topic.logs[partition]
	var input bytes.Buffer
	for _, r := range records {
		_ = json.NewEncoder(&input).Encode(r.Record)
	}
	codec := kafka.AllCodecs()[s.random.IntN(len(kafka.AllCodecs()))]
	if !s.kdir(input.Bytes(), "records", "append", "--topic", name, "--input", "json", "--encoding", "base64",
		"--keep-partitions", "--compression", codec) {
		// An interrupted append leaves a prefix.
		arrived := slices.DeleteFunc(s.read(), func(r kafka.Record) bool {
			return r.Topic != name || int(r.Partition) != partition || r.Offset < log.end
		})
		records = records[:len(arrived)]
	}
	log.add(records)
}

func (s *soak) roll() {
	name, _, _ := s.pick()
	s.kdir(nil, "segments", "roll", "--topic", name)
}

func (s *soak) retain() {
	s.allowExpiry()
	s.kdir(nil, "retention", "run")
}

func (s *soak) compact() {
	s.allowCompaction()
	s.kdir(nil, "compact", "run", "--topic", "keyed", "--force", "--roll="+strconv.FormatBool(s.random.IntN(2) == 0))
}

func (s *soak) deleteRecords() {
	partition := s.random.IntN(soakPartitions)
	log := &s.topics["keep"].logs[partition]
	if len(log.records) == 0 {
		return
	}
	below := log.records[:s.random.IntN(1+len(log.records)/4)]
	for i := range below {
		below[i].mayGo = true
	}
	before := log.records[len(below)].Offset
	s.kdir(nil, "records", "delete", "--topic", "keep", "--partition", strconv.Itoa(partition),
		"--before-offset", fmt.Sprint(before))
}

func (s *soak) alterRetention() {
	days := 1 + s.random.IntN(20)
	s.complete("configs", "alter", "--topic", "aged", "--add-config", fmt.Sprintf("retention.ms=%dd", days))
	s.topics["aged"].retention = time.Duration(days) * soakDay
}

func (s *soak) move() {
	name, _, partition := s.pick()
	s.complete("log-dirs", "move", "--topic", name, "--partition", strconv.Itoa(partition),
		"--to", s.node.LogDirs()[s.random.IntN(2)])
}

func (s *soak) repair() {
	s.kdir(nil, "segments", "repair")
	s.kdir(nil, "log-dirs", "repair", "--recover")
}

// runBroker lets the real broker check the node, write to it, and apply its own policies.
func (s *soak) runBroker() {
	s.counts["broker runs"]++
	s.allowExpiry()
	s.allowCompaction()
	s.node.Start()
	s.check("the broker", s.node.Consume(kafka.Uncommitted))
	name, topic, partition := s.pick()
	records := s.invent(name, partition)
	var sent []*kgo.Record
	for _, r := range records {
		sent = append(
			sent,
			&kgo.Record{Topic: name, Partition: r.Partition, Timestamp: time.UnixMilli(r.Timestamp), Key: r.Key, Value: r.Value},
		)
	}
	client := s.node.Client()
	if err := client.ProduceSync(s.node.Context(), sent...).FirstErr(); err != nil {
		s.t.Fatal(err)
	}
	client.Close()
	topic.logs[partition].add(records)
	if s.random.IntN(3) == 0 {
		s.allowExpiry()
		s.allowCompaction()
		s.node.Restart(kafka.RunRetention, kafka.RunCleaner)
		s.node.WaitForLog("Starting the log cleaner")
		s.node.Kill()
		s.counts["broker kills"]++
	} else {
		s.node.Stop()
	}
}

func (s *soak) allowExpiry() {
	topic := s.topics["aged"]
	oldest := time.Now().Add(-topic.retention).UnixMilli()
	for _, log := range topic.logs {
		for i, r := range log.records {
			log.records[i].mayGo = r.mayGo || r.Timestamp < oldest
		}
	}
}

func (s *soak) allowCompaction() {
	for _, log := range s.topics["keyed"].logs {
		later := map[string]bool{}
		for i, r := range slices.Backward(log.records) {
			log.records[i].mayGo, later[string(r.Key)] = later[string(r.Key)], true
		}
	}
}

func (s *soak) read() []kafka.Record {
	args := []string{"records", "read", "-o", "json", "--encoding", "base64"}
	for name := range s.topics {
		args = append(args, "--topic", name)
	}
	return storetest.JSONLines[kafka.Record](s.t, []byte(s.node.Kdir(args...).OK().Stdout))
}

// check compares what a reader saw with the model, which then forgets the records that have gone.
func (s *soak) check(reader string, seen []kafka.Record) {
	for _, name := range slices.Sorted(maps.Keys(s.topics)) {
		for partition := range soakPartitions {
			log := &s.topics[name].logs[partition]
			log.records = slices.DeleteFunc(log.records, func(want soakRecord) bool {
				if len(seen) > 0 && sameSoakRecord(seen[0], want.Record) {
					seen = seen[1:]
					return false
				}
				if !want.mayGo {
					s.t.Fatalf("step %d: %s lacks %+v, and has next: %+v", s.step, reader, want.Record, seen[:min(len(seen), 1)])
				}
				s.counts["records removed"]++
				return true
			})
		}
	}
	if len(seen) > 0 {
		s.t.Fatalf("step %d: %s has %+v, which was never written or had gone", s.step, reader, seen[0])
	}
}

func sameSoakRecord(a, b kafka.Record) bool {
	return a.Topic == b.Topic && a.Partition == b.Partition && a.Offset == b.Offset && a.Timestamp == b.Timestamp &&
		bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value)
}

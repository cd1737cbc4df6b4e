package coordinator_test

import (
	"bytes"
	"encoding/json"
	"testing"

	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/record"
	"kdir/store/storetest"
)

// stored is a data record that a real broker wrote to an internal topic.
type stored struct {
	partition  int32
	key, value []byte
}

func fixtureRecords(t testing.TB, topic string) []stored {
	t.Helper()
	var all []stored
	for _, name := range storetest.SingleNodeFixtures() {
		node, err := store.Open(storetest.Options(storetest.Fixture(t, name)))
		storetest.Must(t, err)
		for _, p := range node.Partitions() {
			if p.Topic != topic {
				continue
			}
			log, err := p.Log()
			storetest.Must(t, err)
			for batch, err := range log.Batches(0, store.Checked) {
				storetest.Must(t, err)
				records, err := batch.Records(log.NewDecoder())
				storetest.Must(t, err)
				for _, r := range records {
					if !batch.Control {
						all = append(all, stored{p.Partition, bytes.Clone(r.Key), bytes.Clone(r.Value)})
					}
				}
			}
		}
	}
	return all
}

func TestCommitsEncodeAsTheBrokersDid(t *testing.T) {
	commits := 0
	for _, r := range fixtureRecords(t, store.OffsetsTopic) {
		key, err := coordinator.ParseKey(r.key)
		storetest.Must(t, err)
		if got := coordinator.PartitionFor(key.Group, 3); got != r.partition {
			t.Errorf("%v: partition %d, but the broker chose %d", key, got, r.partition)
		}
		if key.Kind != coordinator.KindCommit || r.value == nil {
			continue
		}
		commits++
		commit, err := coordinator.ParseCommit(r.value)
		storetest.Must(t, err)
		if got := coordinator.CommitKey(key.Group, key.Topic, key.Partition); !bytes.Equal(got, r.key) {
			t.Errorf("%v: key %x, want %x", key, got, r.key)
		}
		if got := commit.Encode(); !bytes.Equal(got, r.value) {
			t.Errorf("%v: value %x, want %x", key, got, r.value)
		}
	}
	if commits == 0 {
		t.Error("the fixtures hold no commit")
	}
}

func TestTransactionsOfTheFixtures(t *testing.T) {
	sawOpenPayment := false
	for _, r := range fixtureRecords(t, store.TransactionsTopic) {
		id, err := coordinator.ParseTransactionKey(r.key)
		storetest.Must(t, err)
		if got := coordinator.PartitionFor(id, 2); got != r.partition {
			t.Errorf("%s: partition %d, but the broker chose %d", id, got, r.partition)
		}
		transaction, err := coordinator.ParseTransaction(r.value)
		storetest.Must(t, err)
		if transaction.State == coordinator.Ongoing && len(transaction.Partitions["payments"]) > 0 {
			sawOpenPayment = true
		}
	}
	if !sawOpenPayment {
		t.Error("no transaction was ongoing on payments")
	}
}

func TestPartitionForFollowsJava(t *testing.T) {
	for id, want := range map[string]int32{
		"":                   0,
		"polygenelubricants": 0,  // its hash code is the least int32
		"😀":                  49, // two UTF-16 units, 1772899
		"consumer-group":     38, // -1738392088
	} {
		if got := coordinator.PartitionFor(id, 50); got != want {
			t.Errorf("%q: partition %d, want %d", id, got, want)
		}
	}
}

func TestEveryCommitVersionKeepsItsFields(t *testing.T) {
	for version := range int16(5) {
		want := coordinator.Commit{
			Version:     version,
			Offset:      1 << 40,
			LeaderEpoch: -1,
			Metadata:    "note",
			Time:        record.Timestamp(1700000000000),
		}
		if version >= 3 {
			want.LeaderEpoch = 7
		}
		if got, err := coordinator.ParseCommit(want.Encode()); err != nil || got != want {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
	if _, err := coordinator.ParseCommit(coordinator.Commit{Version: 5}.Encode()); err == nil {
		t.Error("a version from the future was read")
	}
}

var describers = map[string]func(key, value []byte) (coordinator.Description, error){
	store.OffsetsTopic:      coordinator.DescribeGroupRecord,
	store.TransactionsTopic: coordinator.DescribeTransactionRecord,
}

// A description fails unless its schema accounts for every byte.
func TestEveryRecordOfTheFixturesIsDescribed(t *testing.T) {
	seen := map[string]bool{}
	for topic, describe := range describers {
		for _, r := range fixtureRecords(t, topic) {
			d, err := describe(r.key, r.value)
			storetest.Must(t, err)
			seen[d.Type] = true
		}
	}
	for _, want := range []string{"OFFSET_COMMIT", "GROUP_METADATA", "CONSUMER_GROUP_MEMBER_METADATA", "TRANSACTION_LOG"} {
		if !seen[want] {
			t.Errorf("no %s among %v", want, seen)
		}
	}
}

func FuzzRecords(f *testing.F) {
	f.Add(coordinator.CommitKey("g", "t", 1), coordinator.Commit{Version: 4, TopicID: [16]byte{1}}.Encode())
	f.Add([]byte("\x00\x05\x00\x01g\x00\x01m"), []byte("\x00\x00\x00\x00\x02c\x02h\x01\x00\x00\x00\x00\x01\x00\x00"))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		if k, err := coordinator.ParseKey(key); err == nil && k.Kind == coordinator.KindCommit {
			if again, _ := coordinator.ParseKey(coordinator.CommitKey(k.Group, k.Topic, k.Partition)); again != k {
				t.Errorf("%+v came back as %+v", k, again)
			}
		}
		if commit, err := coordinator.ParseCommit(value); err == nil {
			if again, _ := coordinator.ParseCommit(commit.Encode()); again != commit {
				t.Errorf("%+v came back as %+v", commit, again)
			}
		}
		_, _, _ = coordinator.ParseClassicGroup(value)
		_, _ = coordinator.ParseTransactionKey(key)
		_, _ = coordinator.ParseTransaction(value)
		for _, describe := range describers {
			if d, err := describe(key, value); err == nil && (!json.Valid(d.Key) || !json.Valid(d.Data)) {
				t.Errorf("not JSON: %s or %s", d.Key, d.Data)
			}
		}
	})
}

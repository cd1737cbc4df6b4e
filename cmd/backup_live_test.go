package cmd

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store/storetest"
)

func TestLiveBackup(t *testing.T) {
	c, to := newFakeCluster(t, kfake.NumBrokers(2)).withOrders(), filepath.Join(t.TempDir(), "backup")
	backUp := "topics backup --to " + to
	values := func() string {
		var values []string
		read, _ := kdirOutput(t, exitDone, "records read -o json --log-dir "+to)
		for _, r := range storetest.JSONLines[struct{ Value string }](t, []byte(read)) {
			values = append(values, r.Value)
		}
		return strings.Join(values, "")
	}
	c.kdir(exitInvalid, backUp+" --topic nothing")
	c.kdir(exitInvalid, backUp+" --deleted", "from a broker's disk")
	c.kdir(exitDone, "groups reset-offsets --group g --topic orders --to-latest --yes")
	c.kdir(exitDone, "records delete --topic orders --partition 0 --before-offset 1 --yes")

	// The leader changes under the first fetch.
	c.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		c.DropControl()
		c.SleepControl(func() { storetest.Must(t, c.MoveTopicPartition("orders", 0, 1-c.LeaderFor("orders", 0))) })
		return nil, nil, false
	})
	c.kdir(exitDone, backUp+" -o json", `"commits":2`, `"log_start_offset":1`)
	c.kdir(exitDone, backUp+" -o json", `"new_bytes":0,"linked_bytes"`)
	c.stdin = "f\n"
	c.kdir(exitDone, "records append --topic orders --partition 0")
	if output := c.kdir(exitDone, backUp+" --quiet"); output != "" || values() != "bcdef" {
		t.Errorf("it printed %q, and the backup has %q", output, values())
	}
	storetest.Must(t, filepath.Walk(to, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		return err
	}))

	c.kdir(exitDone, "topics delete --topic orders --yes")
	c.withOrders()
	c.kdir(exitFailed, backUp+" --quiet", "Deleted and made again: orders")
	c.kdir(exitDone, backUp+" --quiet")

	c.ControlKey(kmsg.ListGroups.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		response := request.ResponseKind().(*kmsg.ListGroupsResponse)
		response.ErrorCode = kerr.ClusterAuthorizationFailed.Code
		return response, nil, true
	})
	c.kdir(exitFailed, backUp+" --quiet", "Some groups' commits may be missing")
}

func TestLiveBackupDoesNotWaitForATopicThatIsDeletedMeanwhile(t *testing.T) {
	c := newFakeCluster(t, kfake.SeedTopics(1, "other")).withOrders()
	c.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		c.DropControl()
		c.SleepControl(func() { c.kdir(exitDone, "topics delete --topic orders --yes") })
		return nil, nil, false
	})
	c.kdir(exitFailed, "topics backup --timeout 30s --to "+filepath.Join(t.TempDir(), "backup"), "was deleted meanwhile")
}

func TestLiveAPointInTimeIsNotCutBackByAnAccidentLaterInTheSameRun(t *testing.T) {
	c, to := newFakeCluster(t, kfake.SeedTopics(1, "orders")), filepath.Join(t.TempDir(), "backup")
	began := time.Now().Add(-time.Minute)
	c.send(stamped("orders", began.Add(-time.Hour), 5))
	backUp := "topics backup --to " + to + " --now "
	c.kdir(exitDone, backUp+began.Add(-time.Minute).Format(time.RFC3339Nano))

	const wait = 100 * time.Millisecond // for a leader, which turns out to have no record
	c.answer(kmsg.ListOffsets, func(request kmsg.Request) kmsg.Response {
		if request.(*kmsg.ListOffsetsRequest).Topics[0].Partitions[0].Timestamp != -1 {
			return nil
		}
		time.Sleep(wait)
		response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{
			{Topic: "orders", Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: 0}}},
		}
		return response
	})
	c.kdir(exitFailed, backUp+began.Format(time.RFC3339Nano), "has lost records")
	for after, want := range map[time.Duration]int{wait / 2: 5, time.Minute: 0} {
		dir := filepath.Join(t.TempDir(), "node")
		kdirOutput(
			t,
			exitDone,
			"topics restore --from "+to+" --log-dir "+dir+" --to-time "+began.Add(after).Format(time.RFC3339Nano),
		)
		if read, _ := kdirOutput(t, exitDone, "records read -o json --log-dir "+dir); strings.Count(read, `"offset"`) != want {
			t.Errorf("%v into the run, want %d records:\n%s", after, want, read)
		}
	}
}

func TestLiveBackupNamesTheRightThatProvesTransactions(t *testing.T) {
	c := newFakeCluster(t, kfake.SeedTopics(1, "debits", "credits"))
	producer := storetest.OK(kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...), kgo.TransactionalID("pay")))
	defer producer.Close()
	storetest.Must(t, producer.BeginTransaction())
	storetest.Must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "debits"}, &kgo.Record{Topic: "credits"}).FirstErr())
	storetest.Must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	// The run dates from before the commit, as one does that overlaps it.
	backUp := "topics backup --quiet --now 2020-01-01T00:00:00Z --to " + filepath.Join(t.TempDir(), "backup")
	c.kdir(exitDone, backUp)

	c.always(kmsg.ListTransactions, func(kmsg.Response) {})
	c.always(kmsg.DescribeTransactions, func(r kmsg.Response) {
		r.(*kmsg.DescribeTransactionsResponse).TransactionStates = []kmsg.DescribeTransactionsResponseTransactionState{
			{TransactionalID: "~kdir", ErrorCode: kerr.TransactionalIDAuthorizationFailed.Code},
		}
	})
	c.kdir(exitFailed, backUp, "lacks the right DESCRIBE on TRANSACTIONAL_ID *")
}

func TestLiveRestoreNeedsNoRightToTheNameInTheBackup(t *testing.T) {
	c, to := newFakeCluster(t).withOrders(), filepath.Join(t.TempDir(), "backup")
	c.kdir(exitDone, "topics backup --to "+to)
	c.kdir(exitDone, "topics delete --topic orders --yes")
	c.answer(kmsg.Metadata, func(request kmsg.Request) kmsg.Response {
		if asked := request.(*kmsg.MetadataRequest).Topics; len(asked) != 1 || asked[0].Topic == nil ||
			*asked[0].Topic != "orders" {
			return nil
		}
		response := request.ResponseKind().(*kmsg.MetadataResponse)
		response.Topics = []kmsg.MetadataResponseTopic{{Topic: new("orders"), ErrorCode: kerr.TopicAuthorizationFailed.Code}}
		return response
	})
	restore := "topics restore --dry-run --topic orders --from " + to
	c.kdir(exitFailed, restore, "lacks the right DESCRIBE on TOPIC orders")
	c.kdir(exitDone, restore+" --as copy")
}

func TestNoKeyOfABackupGetsOut(t *testing.T) {
	s := newSecretSite(t)
	s.write("bad.key", "AGE-SECRET-KEY-1$S\n$S\n")
	s.mustRun("topics backup --log-dir n --to backup")
	for _, line := range []string{
		"topics backup --log-dir n --to backup --recipient AGE-SECRET-KEY-1$S",
		"topics backup --log-dir n --to s3://key:$S@bucket/prefix --s3-endpoint http://$HOST",
		"topics backup --log-dir n --to s3://bucket/prefix --s3-endpoint http://key:$S@$HOST",
		"backups verify --from backup --identity bad.key",
		"backups verify --from backup --identity AGE-SECRET-KEY-1$S",
	} {
		if output, code := s.run(line); code != exitInvalid {
			t.Errorf("kdir %s exits %d: %s", line, code, output)
		}
	}
	s.searchFiles()
}

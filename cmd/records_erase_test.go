package cmd

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestEraseThroughAClusterOnlyReports(t *testing.T) {
	c := newFakeCluster(t)
	c.kdir(exitDone, "topics create --topic logins --partitions 1 --config cleanup.policy=compact")
	c.stdin = "ann=first\nann=hunter2\nbob=other\n"
	c.kdir(exitDone, "records append --topic logins --key-separator =")

	const search = "records erase --topic logins --contains hunter2"
	c.kdir(exitInvalid, search+" --yes", "add --dry-run")
	said := c.kdir(exitDone, search+" --dry-run", "logins-0 0 1 1", "Next: stop broker 0",
		"without offset 1, offset 0 is its key's newest")
	said += c.kdir(exitDone, search+" --dry-run -o json", `"erased":1`, `"brokers_holding":[0]`)
	if strings.Contains(said, "hunter2") || strings.Contains(said, "ann") {
		t.Errorf("the report quotes a record:\n%s", said)
	}
	c.kdir(exitDone, "records erase --topic logins --key nobody --dry-run", "No replica serves", "below its log start")

	c.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.ErrorCode = kerr.TopicAuthorizationFailed.Code
		return response, nil, true
	})
	said = c.kdir(exitFailed, "records erase --topic logins --key nobody --dry-run", "Unknown: logins-0 on broker 0")
	if strings.Contains(said, "No replica serves") {
		t.Errorf("a replica that was not read counts as clean:\n%s", said)
	}
}

func TestTheLastCheckOfAnEraseAsksForNoRestart(t *testing.T) {
	t.Parallel()
	m, data := newConsultedNode(t, "")
	m.place("orders", 0, 1) // the model serves no fetch under this topic id
	holdLock(t, data)
	search := "records erase --topic orders --dry-run --log-dir " + data
	m.kdir(exitDone, search+" --contains a", "once this node is erased")
	said := m.kdir(exitDone, search+" --contains s3cr3t", "No file", "No other replica serves")
	if strings.Contains(said, "Next") {
		t.Errorf("nothing is left to do, but it says:\n%s", said)
	}
}

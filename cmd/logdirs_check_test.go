package cmd

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kdir/store/storetest"
)

func TestCheckDoesNotLetAWipedBrokerLead(t *testing.T) {
	o := newOutage(t, map[int32][]int32{0: epochs(0, 100), 1: epochs(0, 200)})
	dir := t.TempDir()
	properties := filepath.Join(dir, "server.properties")
	storetest.Must(t, os.WriteFile(properties, []byte("process.roles=broker\nnode.id=7\ncontroller.listener.names=CONTROLLER\n"+
		"controller.quorum.voters=100@127.0.0.1:1\nlog.dirs="+filepath.Join(dir, "data")+"\n"), 0o644))
	check := "log-dirs check --server-properties " + properties
	for _, flags := range []string{"", " --quick"} {
		o.kdir(exitFound, check+flags, "Do not start the broker yet",
			"orders-0 ends at offset 0 here, and at 200 on broker 1", "kdir replicas elect --unclean --bootstrap-server")
	}
	o.kdir(exitDone, "replicas elect --unclean --yes")
	if said := o.kdir(exitFound, check, "kafka-storage format",
		"the partitions that it would lead"); strings.Contains(said, "Do not start") {
		t.Errorf("after the election:\n%s", said)
	}
}

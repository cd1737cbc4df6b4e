package cmd

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"kdir/store/storetest"
)

func TestABackupOfATypedClusterIgnoresTheNodeInTheSettings(t *testing.T) {
	c, node := newFakeCluster(t).withOrders(), storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "local"}}})
	settings := filepath.Join(t.TempDir(), "kdir.toml")
	storetest.Must(t, os.WriteFile(settings, fmt.Appendf(nil, "log-dir = %q\n", filepath.Join(node, "data")), 0o600))
	c.kdir(exitDone, "topics backup -o json --settings "+settings+" --to "+filepath.Join(t.TempDir(), "backup"),
		`"name":"orders"`)
}

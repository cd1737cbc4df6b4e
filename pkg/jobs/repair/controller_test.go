package repair_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/verify"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/repair"
	"kdir/store"
	"kdir/store/storetest"
)

func TestARepairOfTheMetadataLogYieldsToAController(t *testing.T) {
	root := storetest.Build(t, storetest.Node{})
	segment := filepath.Join(root, "data", "__cluster_metadata-0", "00000000000000000000.log")
	sound := storetest.OK(os.ReadFile(segment))
	storetest.Must(t, os.WriteFile(segment, append(bytes.Clone(sound), "torn"...), 0o600))

	writer := storetest.OK(store.Lock(storetest.Options(root)))
	defer writer.Close()
	results := storetest.OK(verify.Check(t.Context(), verify.Targets(writer.Dirs[0].MetadataLog()), verify.Options{}))
	v := view.New(view.Source{Nodes: store.Cluster{writer.Node}})
	plan := repair.Decide(t.Context(), v, removal.New(t.Context(), v, removal.Options{}), results, repair.Options{})

	appended := append(bytes.Clone(sound), "a controller's records"...)
	storetest.Must(t, os.WriteFile(segment, appended, 0o600))
	if _, err := plan.Apply(t.Context(), change.Env{Writer: writer}); !errors.Is(err, store.ErrInUse) {
		t.Errorf("got %v", err)
	}
	if !bytes.Equal(storetest.OK(os.ReadFile(segment)), appended) {
		t.Error("the controller's records are gone")
	}
}

package metadata

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdir/store"
	"kdir/store/storetest"
)

// versionOne was written from the kraft-4.4 fixture. Every later kdir must open it, so it is never made again.
const versionOne = "testdata/version-1.kdir"

func TestVersionOneOpens(t *testing.T) {
	saved := storetest.OK(loadBackup(versionOne))
	options := storetest.Options(storetest.Fixture(t, "kraft-4.4"))
	node := storetest.OK(Survey(t.Context(), storetest.OK(store.Open(options)), options, now))
	if saved.ClusterID != node.ClusterID || saved.Copy.End != node.Copy.End ||
		!slices.Equal(saved.Copy.Voters, node.Copy.Voters) {
		t.Errorf("got %+v, want %+v", saved.Copy, node.Copy)
	}
	if diff := cmp.Diff(node.Dirs[0].Replicas, saved.Dirs[0].Replicas); diff != "" || len(saved.Dirs[0].Replicas) != 26 {
		t.Errorf("the inventory:\n%s", diff)
	}
	if !slices.EqualFunc(node.Copy.state.Values(), saved.Copy.state.Values(), bytes.Equal) {
		t.Error("the records differ")
	}
}

func TestEveryCutAndEveryFlipIsRefused(t *testing.T) {
	whole := storetest.OK(os.ReadFile(versionOne))
	for at := range whole {
		flipped := slices.Clone(whole)
		flipped[at] ^= 1 << (at % 8)
		for _, data := range [][]byte{whole[:at], flipped, append(slices.Clone(whole), byte(at))} {
			if _, err := decode(data); err == nil {
				t.Fatalf("a change at %d passed", at)
			}
		}
	}
	if _, err := decode(
		bytes.Replace(whole, []byte("backup 1"), []byte("backup 2"), 1),
	); !strings.Contains(fmt.Sprint(err), "newer kdir") {
		t.Errorf("a later version: %v", err)
	}
}

// FuzzBackup goes past the checksum.
func FuzzBackup(f *testing.F) {
	saved := storetest.OK(loadBackup(versionOne))
	saved.Copy.Records = saved.Copy.state.Values()
	f.Add(storetest.OK(json.Marshal(saved)))
	f.Fuzz(func(t *testing.T, text []byte) {
		var body bytes.Buffer
		zipper := gzip.NewWriter(&body)
		storetest.OK(zipper.Write(text))
		storetest.Must(t, zipper.Close())
		s, err := decode(fmt.Appendf(nil, "%s1\n%s\n%s", backupMagic, checksumLine(body.Bytes()), body.Bytes()))
		if err != nil {
			return
		}
		if p, err := planFrom(t, Options{}, s); err == nil && len(p.Loss().Risks) == 0 {
			t.Error("a recovery needs no confirmation")
		}
	})
}

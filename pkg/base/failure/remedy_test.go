package failure

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"kdir/store"
	"kdir/store/record"
)

func TestEveryCauseHasARemedy(t *testing.T) {
	for cause := store.NoDirGiven; cause <= store.MetadataDiskFull; cause++ {
		if byCause[cause] == "" {
			t.Errorf("cause %d has none", cause)
		}
	}
}

func TestText(t *testing.T) {
	_, noDir := store.Open(store.Options{})
	damage := func(path string, kind record.Damage, decompressed bool) error {
		return store.InFile(path, &record.CorruptError{Damage: kind, Detail: "bad", Decompressed: decompressed})
	}
	for want, err := range map[string]error{
		"open: no directory given; pass --log-dir DIR or --server-properties FILE":                         fmt.Errorf("open: %w", noDir),
		"no directory given\nno directory given\nother\npass --log-dir DIR or --server-properties FILE":    errors.Join(noDir, noDir, errors.New("other")),
		"0.log is damaged at position 0: bad":                                                              damage("0.log", record.BadCRC, false),
		"0.log is damaged at position 0: bad; if the batch is not damaged, raise --max-batch-bytes":        damage("0.log", record.OverLimit, false),
		"0.log is damaged at position 0: bad; if the batch is not damaged, raise --max-decompressed-bytes": damage("0.log", record.OverLimit, true),
		"d/quorum-state is damaged at position 0: bad; run kdir log-dirs repair":                           damage("d/quorum-state", record.BadHeader, false),
		"line 3: interrupted": fmt.Errorf("line 3: %w", context.Canceled),
	} {
		if got := Text(err); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

package segments

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/payload"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
	"kdir/store/storetest"
)

func dump(t *testing.T, format ui.Format, opts DumpOptions, path string) (string, error) {
	t.Helper()
	targets, err := Find([]string{path}, store.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	u := ui.New(ui.Streams{Out: &out}, os.Getenv)
	u.Format, opts.Range = format, Everywhere()
	err = Dump(t.Context(), u, targets, opts)
	return out.String(), err
}

func TestACopyOfTheMetadataLogKeepsItsSecrets(t *testing.T) {
	secret := &kraft.ConfigRecord{Resource: kraft.ResourceBroker, Key: "ssl.key.password", Value: new("hunter2")}
	builder := record.NewBuilder()
	builder.Add(record.Record{Value: secret.Encode(0)})
	batch, err := builder.Finish()
	path := filepath.Join(t.TempDir(), "copy.bin")
	if err := errors.Join(err, os.WriteFile(path, batch.Raw, 0o600)); err != nil {
		t.Fatal(err)
	}
	for _, format := range []ui.Format{ui.FormatTable, ui.FormatJSON, ui.FormatKafka} {
		out, err := dump(t, format, DumpOptions{Records: true, Encoding: payload.Text}, path)
		if err != nil || strings.Contains(out, "hunter2") || strings.Contains(out, "base64") ||
			!strings.Contains(out, "ssl.key.password") {
			t.Errorf("-o %s: %v\n%s", format, err, out)
		}
	}
}

func TestAnUnreadableFileDoesNotHideTheOthers(t *testing.T) {
	dir := filepath.Join(storetest.Fixture(t, "kraft-4.4"), "data", "orders-0")
	targets, err := Find([]string{dir}, store.Options{})
	lost := filepath.Join(dir, "00000000000000000140.log")
	if err := errors.Join(err, os.Remove(lost)); err != nil {
		t.Fatal(err)
	}
	summary, err := Summarize(t.Context(), targets, false)
	var found int64
	for _, f := range summary.Files {
		if f.Contents != nil {
			found += f.Records
		}
	}
	if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), lost) || found != 937-198 {
		t.Errorf("found %d records, and %v", found, err)
	}
}

func FuzzInspectAnyFile(f *testing.F) {
	dir := filepath.Join(storetest.Fixture(f, "kraft-4.4"), "data")
	kinds := []string{".log", ".index", ".timeindex", ".txnindex", ".snapshot", ".checkpoint"}
	for i, seed := range []string{
		"payments-0/00000000000000000000.log", "orders-0/00000000000000000000.index", "orders-0/00000000000000000000.timeindex",
		"ledger-0/00000000000000000000.txnindex", "ledger-0/00000000000000000035.snapshot", "__cluster_metadata-0/00000000000000000000-0000000000.checkpoint",
	} {
		data, err := os.ReadFile(filepath.Join(dir, seed))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(uint8(i), data)
	}
	scratch := f.TempDir()
	f.Fuzz(func(t *testing.T, kind uint8, data []byte) {
		path := filepath.Join(scratch, "00000000000000000000"+kinds[int(kind)%len(kinds)])
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := dump(t, ui.FormatKafka, DumpOptions{Records: true}, path); err != nil &&
			!strings.Contains(err.Error(), path) {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}

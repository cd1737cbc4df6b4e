package cmd

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/sr"

	"kdir/pkg/base/ui"
	"kdir/store/storetest"
)

const serdeData = "../testdata/serde/"

// kdirOutput requires the exit code, and returns both streams.
func kdirOutput(t *testing.T, exit int, line string) (stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	a := newApp(ui.Streams{In: strings.NewReader(""), Out: &out, Err: &errs}, func(string) string { return "" }, time.Now)
	if got := a.execute(t.Context(), append(commandWords(line), "--settings", os.DevNull)); got != exit {
		t.Fatalf("kdir %s exits %d, want %d:\n%s%s", line, got, exit, &out, &errs)
	}
	return out.String(), errs.String()
}

// withSerialized fills a directory or a cluster with what make.py wrote, and returns the flags that read it.
func withSerialized(t *testing.T, target string) string {
	for topic, file := range map[string]string{"_schemas": "schemas.jsonl", "written": "written.jsonl"} {
		kdirOutput(t, exitDone, "topics create --partitions 1 --topic "+topic+target)
		kdirOutput(t, exitDone, "records append --input json --topic "+topic+" "+serdeData+file+target)
	}
	return "records read -o json --topic written" + target
}

// exactJSON sorts the members and keeps every digit.
func exactJSON(text []byte) string {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return err.Error()
	}
	return string(storetest.OK(json.Marshal(value)))
}

func checkDecoded(t *testing.T, line string, from, to int) {
	t.Helper()
	stdout, _ := kdirOutput(t, exitDone, line)
	var got, want []string
	for _, r := range storetest.JSONLines[struct {
		Value json.RawMessage
		Error string `json:"value_error"`
	}](t, []byte(stdout)) {
		got = append(got, r.Error+exactJSON(r.Value))
	}
	for value := range bytes.Lines(storetest.OK(os.ReadFile(serdeData + "wanted.jsonl"))) {
		want = append(want, exactJSON(value))
	}
	if diff := cmp.Diff(want[from:to], got); diff != "" {
		t.Errorf("%s: -written +decoded:\n%s", line, diff)
	}
}

func TestRecordsOfAnotherSerializerDecodeToWhatWentIn(t *testing.T) {
	c := newFakeCluster(t)
	for _, target := range []string{" --log-dir " + t.TempDir(), " --bootstrap-server " + c.ListenAddrs()[0]} {
		read := withSerialized(t, target)
		checkDecoded(t, read+" --value-format auto", 0, 9)
		checkDecoded(t, read+` --where '.value.contact.city? == "Köln"'`, 3, 4)
		checkDecoded(t, read+" --offset 5 --to-offset 7 --value-schema "+serdeData+"order.proto", 5, 8)
		if stdout, _ := kdirOutput(t, exitDone,
			read+" --value-format avro --offset 5 --max-messages 1"); !strings.Contains(stdout, `"value_base64":`) ||
			!strings.Contains(stdout, "is for protobuf, not avro") {
			t.Errorf("a record that is not Avro is shown as %s", stdout)
		}
	}
}

func TestSchemasFromARegistryWithAPassword(t *testing.T) {
	t.Parallel()
	routes := http.NewServeMux()
	for _, r := range storetest.JSONLines[struct{ Value string }](t, storetest.OK(os.ReadFile(serdeData+"schemas.jsonl"))) {
		var s sr.SubjectSchema
		storetest.Must(t, json.Unmarshal([]byte(r.Value), &s))
		serve := func(w http.ResponseWriter, request *http.Request) {
			if _, password, _ := request.BasicAuth(); password != "hunter/2" {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			fmt.Fprint(w, r.Value)
		}
		routes.HandleFunc(fmt.Sprint("/schemas/ids/", s.ID), serve)
		routes.HandleFunc(fmt.Sprintf("/subjects/%s/versions/%d", s.Subject, s.Version), serve)
	}
	registry := httptest.NewServer(routes)
	defer registry.Close()
	read := withSerialized(t, " --log-dir "+t.TempDir()) + " --schemas-topic absent --schema-registry http://ann:"
	checkDecoded(t, read+"hunter%2F2@"+registry.Listener.Addr().String(), 0, 9)
	for password, exit := range map[string]int{"hunter3": exitDone, "hunter/2": exitInvalid} {
		if stdout, stderr := kdirOutput(t, exit, read+password+"@"+registry.Listener.Addr().String()); stderr == "" ||
			strings.Contains(stdout+stderr, "hunter") {
			t.Errorf("the password %s gives:\n%s%s", password, stdout, stderr)
		}
	}
}

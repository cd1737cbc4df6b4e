package bucket_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"kdir/store/bucket"
	"kdir/store/bucket/buckettest"
	"kdir/store/storetest"
)

func open(server *buckettest.Server, stall time.Duration) *bucket.Bucket {
	options := bucket.Options{Endpoint: server.URL, Credentials: storetest.OK(bucket.Keys(server.Getenv)), Stall: stall}
	return storetest.OK(bucket.Open("s3://"+buckettest.Bucket+"/some prefix/", options))
}

// once lets the first try of each request meet a fault.
func once(fault buckettest.Fault) buckettest.Fault {
	var tried sync.Map
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if _, again := tried.LoadOrStore(r.Method+r.URL.String(), true); again || r.URL.Query().Has("location") {
			next.ServeHTTP(w, r)
		} else {
			fault(w, r, next)
		}
	}
}

// halfAnswer sends the first half of the answer's body.
func halfAnswer(w http.ResponseWriter, r *http.Request, next http.Handler) {
	answer := httptest.NewRecorder()
	next.ServeHTTP(answer, r)
	for name, values := range answer.Header() {
		w.Header()[name] = values
	}
	w.Header().Set("Content-Length", fmt.Sprint(answer.Body.Len()))
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Bytes()[:answer.Body.Len()/2])
	w.(http.Flusher).Flush()
}

func TestRequestsOutliveFaults(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]buckettest.Fault{
		"overloaded": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			buckettest.Refuse(w, http.StatusServiceUnavailable, "SlowDown")
		},
		"hung up":    func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) },
		"broken off": halfAnswer,
		"silent": func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		},
		"stalled": func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if halfAnswer(w, r, next); r.Method == http.MethodGet {
				<-r.Context().Done()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, ctx := buckettest.Start(t), t.Context()
			b, content := open(server, time.Second/2), bytes.Repeat([]byte("0123456789"), 1000)
			for i := range 4 {
				storetest.Must(t, b.Put(ctx, fmt.Sprint("dir/", i), nil))
			}
			server.SetFault(once(fault))
			storetest.Must(t, b.Put(ctx, "dir/4", content))
			if files := storetest.OK(b.List(ctx, "dir")); len(files) != 5 || files[4].Name != "dir/4" ||
				files[4].Size != int64(len(content)) {
				t.Errorf("the two pages list %v", files)
			}
			got := make([]byte, 2*len(content))
			if n := storetest.OK(b.Read(ctx, "dir/4", 3, got)); !bytes.Equal(got[:n], content[3:]) {
				t.Errorf("it read %d bytes", n)
			}
			storetest.Must(t, b.Remove(ctx, "dir/4", "dir/none"))
			if _, err := b.Read(ctx, "dir/4", 0, got); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("a deleted file gives %v", err)
			}
		})
	}
}

// A short listing would let a prune take needed files for unused ones.
func TestAListingWithARefusedPageFails(t *testing.T) {
	t.Parallel()
	server := buckettest.Start(t)
	b := open(server, 0)
	for i := range 5 {
		storetest.Must(t, b.Put(t.Context(), fmt.Sprint("dir/", i), nil))
	}
	server.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Has("continuation-token") {
			buckettest.Refuse(w, http.StatusForbidden, "AccessDenied")
		} else {
			next.ServeHTTP(w, r)
		}
	})
	if files, err := b.List(t.Context(), "dir"); err == nil {
		t.Errorf("it lists %v", files)
	}
}

func TestKeysComeFromTheVariablesOrTheFile(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	storetest.Must(t, os.Mkdir(filepath.Join(home, ".aws"), 0o700))
	storetest.Must(t, os.WriteFile(
		filepath.Join(home, ".aws", "credentials"),
		[]byte(
			"[default]\naws_access_key_id = first\naws_secret_access_key = s\n[other]\naws_access_key_id = second\naws_secret_access_key = s\n",
		),
		0o600,
	))
	broken := filepath.Join(home, "broken")
	storetest.Must(t, os.WriteFile(broken, []byte("[default]\nhunter2\n"), 0o600))
	for _, c := range []struct {
		env  map[string]string
		want string
	}{
		{map[string]string{"HOME": home, "AWS_ACCESS_KEY_ID": "variable", "AWS_SECRET_ACCESS_KEY": "s"}, "variable"},
		{map[string]string{"HOME": home}, "first"},
		{map[string]string{"HOME": home, "AWS_PROFILE": "other"}, "second"},
		{map[string]string{"HOME": home, "AWS_PROFILE": "none"}, ""},
		{map[string]string{"HOME": home, "AWS_ACCESS_KEY_ID": "half"}, ""},
		{map[string]string{"HOME": home, "AWS_SHARED_CREDENTIALS_FILE": broken}, ""},
		{map[string]string{"HOME": t.TempDir()}, ""},
		{nil, ""},
	} {
		keys, err := bucket.Keys(func(name string) string { return c.env[name] })
		if c.want == "" && (!errors.Is(err, bucket.ErrNoKeys) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%v gives %v", c.env, err)
		} else if c.want != "" && (err != nil || storetest.OK(keys.GetWithContext(nil)).AccessKeyID != c.want) {
			t.Errorf("%v does not give %s: %v", c.env, c.want, err)
		}
	}
}

func TestBadPlacesAreRefusedBeforeAnyRequest(t *testing.T) {
	t.Parallel()
	server := buckettest.Start(t)
	for _, c := range [][2]string{
		{"s3://", server.URL}, {"s3://a", server.URL}, {"s3://backups/../up", server.URL}, {"s3://backups/a//b", server.URL},
		{"s3://backups", ""}, {"s3://backups", strings.TrimPrefix(server.URL, "http://")}, {"s3://backups", server.URL + "/path"},
	} {
		if _, err := bucket.Open(c[0], bucket.Options{Endpoint: c[1]}); err == nil {
			t.Errorf("%q passes", c)
		}
	}
}

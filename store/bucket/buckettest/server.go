// Package buckettest gives tests an S3 server in memory, on loopback, whose replies can be made to fail.
package buckettest

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// Bucket is the name of the server's one bucket.
const Bucket = "backups"

// Fault answers a request in the server's place. It may pass the request on to next.
type Fault func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Server has one bucket.
type Server struct {
	URL     string
	fault   atomic.Pointer[Fault]
	backend *s3mem.Backend
}

// Start starts a server that ends with the test. It lists three keys a page.
func Start(t testing.TB) *Server { return StartWithPagesOf(t, 3) }

// StartWithPagesOf is Start with another number of keys a page.
func StartWithPagesOf(t testing.TB, keys int) *Server {
	t.Helper()
	backend := s3mem.New()
	if err := backend.CreateBucket(Bucket); err != nil {
		t.Fatal(err)
	}
	s, fake := &Server{backend: backend}, gofakes3.New(backend).Server()
	s.SetFault(nil)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if query := r.URL.Query(); query.Has("list-type") {
			query.Set("max-keys", fmt.Sprint(keys))
			r.URL.RawQuery = query.Encode()
		}
		if fault := *s.fault.Load(); fault != nil {
			fault(w, r, fake)
		} else {
			fake.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// KeepVersions turns the bucket's versioning on.
func (s *Server) KeepVersions(t testing.TB) {
	t.Helper()
	enabled := gofakes3.VersioningConfiguration{Status: gofakes3.VersioningEnabled}
	if err := s.backend.SetVersioningConfiguration(Bucket, enabled); err != nil {
		t.Fatal(err)
	}
}

// Holds reports whether any current object contains a text.
func (s *Server) Holds(t testing.TB, text string) bool {
	t.Helper()
	list, err := s.backend.ListBucket(Bucket, nil, gofakes3.ListBucketPage{})
	if err != nil {
		t.Fatal(err)
	}
	return slices.ContainsFunc(list.Contents, func(entry *gofakes3.Content) bool {
		object, err := s.backend.GetObject(Bucket, entry.Key, nil)
		if err != nil {
			t.Fatal(err)
		}
		content, _ := io.ReadAll(object.Contents) // it is in memory
		return bytes.Contains(content, []byte(text))
	})
}

// SetFault applies to all later requests. Nil ends the faults.
func (s *Server) SetFault(fault Fault) { s.fault.Store(&fault) }

// Getenv gives the variables that lead to the server.
func (s *Server) Getenv(name string) string {
	return map[string]string{"AWS_ENDPOINT_URL": s.URL, "AWS_REGION": "us-east-1", "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret"}[name]
}

// Refuse answers with one of S3's errors.
func Refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, code)
}

// Deny is the fault of a key that lacks the right to one method.
func Deny(method string) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == method {
			Refuse(w, http.StatusForbidden, "AccessDenied")
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

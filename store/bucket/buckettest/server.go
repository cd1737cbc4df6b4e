// Package buckettest gives tests an S3 server in memory, on loopback, whose replies can be made to fail.
package buckettest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// Bucket is the name of the server's one bucket.
const Bucket = "backups"

// Fault answers a request in the server's place. It may pass the request on to next.
type Fault func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Server lists three keys a page.
type Server struct {
	URL   string
	fault atomic.Pointer[Fault]
}

// Start starts a server that ends with the test.
func Start(t testing.TB) *Server {
	t.Helper()
	backend := s3mem.New()
	if err := backend.CreateBucket(Bucket); err != nil {
		t.Fatal(err)
	}
	s, fake := &Server{}, gofakes3.New(backend).Server()
	s.SetFault(nil)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if query := r.URL.Query(); query.Has("list-type") {
			query.Set("max-keys", "3")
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

package payload

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"kdir/pkg/base/failure"
)

// catalog is where schemas are registered.
type catalog interface {
	byID(ctx context.Context, id int) (sr.Schema, error)
	byVersion(ctx context.Context, subject string, version int) (sr.Schema, error)
}

// Registry compiles each schema once, when a record first asks for it.
type Registry struct {
	catalog
	mutex    sync.Mutex
	compiled map[int32]compiled
	failures int // among them
}

type compiled struct {
	schema
	err error
	at  time.Time
}

const (
	// retryAfter is how long a failure stands. A reader that follows a topic meets schemas that are new.
	retryAfter = 5 * time.Second
	// maxFailures keeps binary data that only looks framed from asking for millions of ids.
	maxFailures   = 1000
	maxReferences = 1000
)

func (r *Registry) schema(ctx context.Context, id int32) (schema, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	known, asked := r.compiled[id]
	if asked && (known.err == nil || time.Since(known.at) < retryAfter) {
		return known.schema, known.err
	}
	if !asked && r.failures >= maxFailures {
		return nil, fmt.Errorf("schema %d was not looked up, as %d other ids are unknown", id, maxFailures)
	}
	s, err := r.compile(ctx, id)
	if known.err != nil {
		r.failures--
	}
	if err != nil {
		r.failures++
		err = fmt.Errorf("schema %d: %w", id, err)
	}
	r.compiled[id] = compiled{s, err, time.Now()}
	return s, err
}

func (r *Registry) compile(ctx context.Context, id int32) (schema, error) {
	s, err := r.byID(ctx, int(id))
	if err != nil {
		return nil, err
	}
	if s.Type == sr.TypeJSON {
		return jsonSchema{}, nil
	}
	references, err := r.follow(ctx, s, map[sr.SchemaReference]bool{})
	switch {
	case err != nil:
		return nil, err
	case s.Type == sr.TypeProtobuf:
		return parseProtobuf(ctx, s.Schema, references)
	}
	return parseAvro(s.Schema, references)
}

// named is the text of a schema, under the name by which another refers to it.
type named struct{ name, text string }

// follow returns each schema after those that it refers to.
func (r *Registry) follow(ctx context.Context, s sr.Schema, seen map[sr.SchemaReference]bool) (all []named, _ error) {
	for _, reference := range s.References {
		if seen[reference] {
			continue
		}
		if seen[reference] = true; len(seen) > maxReferences {
			return nil, fmt.Errorf("it has over %d references", maxReferences)
		}
		other, err := r.byVersion(ctx, reference.Subject, reference.Version)
		if err != nil {
			return nil, fmt.Errorf("its reference to version %d of %s: %w", reference.Version, reference.Subject, err)
		}
		deeper, err := r.follow(ctx, other, seen)
		if err != nil {
			return nil, err
		}
		all = append(append(all, deeper...), named{reference.Name, other.Schema})
	}
	return all, nil
}

// Server returns the registry at a URL, or at several with commas, as in schema.registry.url.
// They may hold a user and a password, which no message shows.
func Server(addresses string, timeout time.Duration) (*Registry, error) {
	var urls []string
	var login *url.Userinfo
	// A comma in a password starts no URL.
	for address := range strings.SplitSeq(regexp.MustCompile(`\s*,\s*(\w+://)`).ReplaceAllString(strings.TrimSpace(addresses), "\n$1"), "\n") {
		parsed, err := url.Parse(address)
		if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" || strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@") {
			return nil, failure.Invalid("--schema-registry is not a URL such as https://USER:PASSWORD@HOST:8081; write a / or # in a password as %%2F or %%23")
		}
		if len(urls) > 0 && parsed.User.String() != login.String() {
			return nil, failure.Invalid("the URLs in --schema-registry differ in their logins; give each the same one")
		}
		login, parsed.User = parsed.User, nil
		urls = append(urls, strings.TrimSuffix(parsed.String(), "/"))
	}
	options := []sr.ClientOpt{sr.URLs(urls...), sr.HTTPClient(&http.Client{Timeout: timeout}), sr.UserAgent("kdir")}
	if login != nil {
		password, _ := login.Password()
		options = append(options, sr.BasicAuth(login.Username(), password))
	}
	client, err := sr.NewClient(options...)
	return &Registry{catalog: server{client}, compiled: map[int32]compiled{}}, err
}

type server struct{ client *sr.Client }

func (s server) byID(ctx context.Context, id int) (sr.Schema, error) {
	return s.client.SchemaByID(ctx, id)
}

func (s server) byVersion(ctx context.Context, subject string, version int) (sr.Schema, error) {
	found, err := s.client.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), subject, version)
	return found.Schema, err
}

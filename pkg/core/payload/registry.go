package payload

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"kdir/pkg/base/failure"
)

// schemaKey is a schema's id or GUID, and where it was met. An id alone is not enough:
// each context counts from 1, and a registry that was rebuilt gives ids out again.
type schemaKey struct {
	topic string
	part  Part
	id    int32
	guid  string
}

func (k schemaKey) String() string {
	if k.guid != "" {
		return "schema " + k.guid
	}
	return fmt.Sprint("schema ", k.id)
}

// subject is the one that serializers use by default.
func (k schemaKey) subject() string { return k.topic + "-" + string(k.part) }

// splitSubject splits ":.eu:orders-value" after its context. The default context is "".
func splitSubject(subject string) (prefix, name string) {
	qualified, isQualified := strings.CutPrefix(subject, ":.")
	contextName, name, found := strings.Cut(qualified, ":")
	switch {
	case !isQualified || !found:
		return "", subject
	case contextName == "":
		return "", name
	}
	return ":." + contextName + ":", name
}

// catalog is where schemas are registered.
type catalog interface {
	// byKey returns at least one schema, or an error.
	byKey(ctx context.Context, key schemaKey) ([]sr.SubjectSchema, error)
	byVersion(ctx context.Context, subject string, version int) (sr.Schema, error)
}

// Registry compiles a schema when a topic's record first asks for it.
type Registry struct {
	catalog
	mutex    sync.Mutex
	compiled map[schemaKey]compiled
	failures map[string]int // among them, by topic
}

func newRegistry(c catalog) *Registry {
	return &Registry{catalog: c, compiled: map[schemaKey]compiled{}, failures: map[string]int{}}
}

type registered struct {
	schema
	subject string
}

type compiled struct {
	schemas []registered
	err     error
	at      time.Time
}

const (
	// retryAfter is how long a failure stands. A reader that follows a topic meets schemas that are new.
	retryAfter = 5 * time.Second
	// maxFailures keeps binary data that only looks framed from asking for millions of ids.
	maxFailures   = 1000
	maxReferences = 1000
)

func (r *Registry) lookUp(ctx context.Context, key schemaKey) compiled {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	known, asked := r.compiled[key]
	if asked && (known.err == nil || time.Since(known.at) < retryAfter) {
		return known
	}
	if !asked && r.failures[key.topic] >= maxFailures {
		return compiled{err: fmt.Errorf("%s was not looked up, as %d other ids are unknown", key, maxFailures)}
	}
	schemas, err := r.compileAll(ctx, key)
	if known.err != nil {
		r.failures[key.topic]--
	}
	if err != nil {
		r.failures[key.topic]++
		err = fmt.Errorf("%s: %w", key, err)
	}
	r.compiled[key] = compiled{schemas, err, time.Now()}
	return r.compiled[key]
}

// isTopicsOwn reports whether the id is registered under the topic's own subject.
func (r *Registry) isTopicsOwn(ctx context.Context, key schemaKey) bool {
	return r != nil && slices.ContainsFunc(r.lookUp(ctx, key).schemas, func(s registered) bool {
		_, name := splitSubject(s.subject)
		return name == key.subject()
	})
}

// compileAll fails if any schema does, since that may be the right one.
func (r *Registry) compileAll(ctx context.Context, key schemaKey) (schemas []registered, _ error) {
	found, err := r.byKey(ctx, key)
	if err != nil {
		return nil, err
	}
	for _, s := range found {
		parsed, err := r.compile(ctx, s)
		if err != nil {
			return nil, err
		}
		schemas = append(schemas, registered{parsed, s.Subject})
	}
	return schemas, nil
}

func (r *Registry) compile(ctx context.Context, s sr.SubjectSchema) (schema, error) {
	if s.Type == sr.TypeJSON {
		return jsonSchema{}, nil
	}
	references, err := r.follow(ctx, s.Subject, s.Schema, map[sr.SchemaReference]bool{})
	switch {
	case err != nil:
		return nil, err
	case s.Type == sr.TypeProtobuf:
		return parseProtobuf(ctx, s.Schema.Schema, references)
	}
	return parseAvro(s.Schema.Schema, references)
}

// named is the text of a schema, under the name by which another refers to it.
type named struct{ name, text string }

// follow returns each schema after those that it refers to. A reference that names no context is in its subject's.
func (r *Registry) follow(
	ctx context.Context,
	subject string,
	s sr.Schema,
	seen map[sr.SchemaReference]bool,
) (all []named, _ error) {
	for _, reference := range s.References {
		prefix, name := splitSubject(reference.Subject)
		if name == reference.Subject {
			prefix, _ = splitSubject(subject)
		}
		if reference.Subject = prefix + name; seen[reference] {
			continue
		}
		if seen[reference] = true; len(seen) > maxReferences {
			return nil, fmt.Errorf("it has over %d references", maxReferences)
		}
		other, err := r.byVersion(ctx, reference.Subject, reference.Version)
		if err != nil {
			return nil, fmt.Errorf("its reference to version %d of %s: %w", reference.Version, reference.Subject, err)
		}
		deeper, err := r.follow(ctx, reference.Subject, other, seen)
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
		if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" ||
			strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@") {
			return nil, failure.Invalid(
				"--schema-registry is not a URL such as https://USER:PASSWORD@HOST:8081; write a / or # in a password as %%2F or %%23",
			)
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
	return newRegistry(server{client}), err
}

type server struct{ client *sr.Client }

// byKey passes the topic's subject, as Java does, so that the registry looks in the right context.
func (s server) byKey(ctx context.Context, key schemaKey) ([]sr.SubjectSchema, error) {
	if key.guid != "" {
		found, err := s.client.SchemaByGUID(ctx, key.guid)
		return []sr.SubjectSchema{found}, err
	}
	inSubject := sr.WithParams(ctx, sr.Subject(key.subject()))
	schema, err := s.client.SchemaByID(inSubject, int(key.id))
	if err != nil { // some registries refuse a subject that they do not have
		var refusal *sr.ResponseError
		if !errors.As(err, &refusal) {
			return nil, err
		}
		if schema, err = s.client.SchemaByID(ctx, int(key.id)); err != nil {
			return nil, err
		}
	}
	found := sr.SubjectSchema{Schema: schema}
	uses, _ := s.client.SchemaVersionsByID(inSubject, int(key.id)) // without them, it is in the default context
	for _, use := range uses {
		if _, name := splitSubject(use.Subject); found.Subject == "" || name == key.subject() {
			found.Subject = use.Subject
		}
	}
	return []sr.SubjectSchema{found}, nil
}

func (s server) byVersion(ctx context.Context, subject string, version int) (sr.Schema, error) {
	found, err := s.client.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), subject, version)
	return found.Schema, err
}

package payload

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/view"
	"kdir/store/record"
)

// Topic returns the registry that is stored in a topic of the view's own disk or cluster.
func Topic(v *view.View, name string) *Registry {
	return &Registry{catalog: &topic{view: v, name: name}, compiled: map[int32]compiled{}}
}

// topic is a registry's log. A deleted schema stays, as the records that were written with it do.
type topic struct {
	view    *view.View
	name    string
	schemas []sr.SubjectSchema
	err     error
	readAt  time.Time
}

func (t *topic) byID(ctx context.Context, id int) (sr.Schema, error) {
	inDefaultContext := func(s sr.SubjectSchema) bool { return s.ID == id && !strings.HasPrefix(s.Subject, ":.") }
	if found, err := t.find(ctx, inDefaultContext); err == nil {
		return found, nil
	}
	return t.find(ctx, func(s sr.SubjectSchema) bool { return s.ID == id })
}

func (t *topic) byVersion(ctx context.Context, subject string, version int) (sr.Schema, error) {
	return t.find(ctx, func(s sr.SubjectSchema) bool { return s.Subject == subject && (s.Version == version || version < 0) })
}

// find returns the latest that matches.
func (t *topic) find(ctx context.Context, matches func(sr.SubjectSchema) bool) (sr.Schema, error) {
	if !slices.ContainsFunc(t.schemas, matches) && time.Since(t.readAt) > time.Second/4 {
		t.err = t.read(ctx)
		t.readAt = time.Now()
	}
	for _, s := range slices.Backward(t.schemas) {
		if matches(s) {
			return s.Schema, nil
		}
	}
	return sr.Schema{}, cmp.Or(t.err, fmt.Errorf("the topic %s does not have it", t.name))
}

func (t *topic) read(ctx context.Context) error {
	feeds, err := t.view.FreshFeeds(ctx, filter.Filter{Topics: []string{t.name}})
	if failure.IsInvalid(err) {
		return fmt.Errorf("there is no topic %s here; pass --schema-registry, --schemas-topic or a schema file", t.name)
	}
	t.schemas = nil
	for _, feed := range feeds {
		err = errors.Join(err, view.EachRecord(ctx, feed, view.Written, func(r *record.Record) error {
			var s sr.SubjectSchema
			if json.Unmarshal(r.Value, &s) == nil && s.Schema.Schema != "" { // the others are its settings
				t.schemas = append(t.schemas, s)
			}
			return nil
		}))
	}
	return err
}

package payload

import (
	"cmp"
	"context"
	"crypto/md5"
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
	return newRegistry(&topic{view: v, name: name})
}

// topic is a registry's log. A deleted schema stays, as the records that were written with it do.
type topic struct {
	view    *view.View
	name    string
	schemas []sr.SubjectSchema
	err     error
	readAt  time.Time
}

// byKey prefers the topic's own subject, and then those of the topic and a record's name.
func (t *topic) byKey(ctx context.Context, key schemaKey) ([]sr.SubjectSchema, error) {
	found, err := t.find(ctx, func(s sr.SubjectSchema) bool {
		if key.guid != "" {
			return guidOf(s) == key.guid
		}
		return s.ID == int(key.id)
	})
	var own, ofTopic []sr.SubjectSchema
	for _, s := range found {
		_, name := splitSubject(s.Subject)
		// A record's name has no hyphen, so "orders-eu-value" is another topic's.
		if rest, ok := strings.CutPrefix(name, key.topic+"-"); name == key.subject() {
			own = append(own, s)
		} else if ok && !strings.Contains(rest, "-") {
			ofTopic = append(ofTopic, s)
		}
	}
	if len(own) > 0 {
		found = own
	} else if len(ofTopic) > 0 {
		found = ofTopic
	}
	return distinct(found), err
}

// distinct keeps one of each schema that several subjects share.
func distinct(schemas []sr.SubjectSchema) (kept []sr.SubjectSchema) {
	for _, s := range schemas {
		prefix, _ := splitSubject(s.Subject)
		if !slices.ContainsFunc(kept, func(other sr.SubjectSchema) bool {
			otherPrefix, _ := splitSubject(other.Subject)
			return other.Schema.Schema == s.Schema.Schema && slices.Equal(other.References, s.References) && otherPrefix == prefix
		}) {
			kept = append(kept, s)
		}
	}
	return kept
}

// guidOf returns the stored GUID or else derives it, as the registry does, from the MD5 of a schema that has nothing but its text.
func guidOf(s sr.SubjectSchema) string {
	if s.GUID != "" || len(s.References) > 0 {
		return s.GUID
	}
	sum := md5.Sum([]byte(s.Schema.Schema))
	return string(appendUUID(nil, sum[:]))
}

func (t *topic) byVersion(ctx context.Context, subject string, version int) (sr.Schema, error) {
	found, err := t.find(ctx,
		func(s sr.SubjectSchema) bool { return s.Subject == subject && (s.Version == version || version < 0) })
	if err != nil {
		return sr.Schema{}, err
	}
	return found[0].Schema, nil
}

// find returns those that match, the latest first.
func (t *topic) find(ctx context.Context, matches func(sr.SubjectSchema) bool) (found []sr.SubjectSchema, _ error) {
	if !slices.ContainsFunc(t.schemas, matches) && time.Since(t.readAt) > time.Second/4 {
		t.err = t.read(ctx)
		t.readAt = time.Now()
	}
	for _, s := range slices.Backward(t.schemas) {
		if matches(s) {
			found = append(found, s)
		}
	}
	if len(found) == 0 {
		return nil, cmp.Or(t.err, fmt.Errorf("the topic %s does not have it", t.name))
	}
	return found, nil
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

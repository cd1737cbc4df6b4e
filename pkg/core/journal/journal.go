// Package journal keeps a job's notes in the running cluster, so that a run on
// any host can finish or undo what an earlier run began.
//
// A note is the format's name, a slash, its version, a space and JSON:
//
//	kdir-balance/1 {"run":"4JZ7"}
//
// A job writes a note before the change that it describes. The cluster has no
// lock, and a dead run looks like a slow one, so the newest run always takes over:
// it removes the note that names the run at work, and that run stops when it sees so.
package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"kdir/pkg/core/live"
)

// Note is a job's type of note.
type Note interface {
	// Format is the same for every value of the type.
	Format() (name string, version int)
	// IsRun reports whether the note names a run that is at work.
	IsRun() bool
}

// ErrReplaced means that another run has claimed the journal.
var ErrReplaced = errors.New("another kdir has taken over")

// Journal is the notes of one format, by their text.
type Journal[N Note] map[string]N

// Text returns a note as the cluster keeps it.
func Text[N Note](n N) string {
	data, _ := json.Marshal(n) // numbers and strings cannot fail
	return header(n) + string(data)
}

func header(n Note) string {
	name, version := n.Format()
	return fmt.Sprintf("%s/%d ", name, version)
}

// Read returns the journal as one broker has it.
func Read[N Note](ctx context.Context, client *live.Client, broker int32) (Journal[N], error) {
	name, _ := (*new(N)).Format()
	texts, err := client.Notes(ctx, broker, name+"/")
	if err != nil {
		return nil, fmt.Errorf("the notes of an earlier run: %w", err)
	}
	return Parse[N](texts)
}

// Parse refuses a note of another version.
func Parse[N Note](texts []string) (Journal[N], error) {
	j := Journal[N]{}
	for _, text := range texts {
		var n N
		data, known := strings.CutPrefix(text, header(n))
		if !known || json.Unmarshal([]byte(data), &n) != nil {
			return nil, fmt.Errorf(
				"the cluster has a note that this kdir cannot read, the client quota %.200q; finish that run with the kdir that began it",
				text,
			)
		}
		j[text] = n
	}
	return j, nil
}

// Has reports whether the journal holds a note.
func (j Journal[N]) Has(n N) bool {
	_, found := j[Text(n)]
	return found
}

// Texts returns those of the wanted notes, sorted.
func (j Journal[N]) Texts(wanted func(N) bool) (texts []string) {
	for _, text := range slices.Sorted(maps.Keys(j)) {
		if wanted(j[text]) {
			texts = append(texts, text)
		}
	}
	return texts
}

// Change writes to the cluster, and then to j.
func (j Journal[N]) Change(ctx context.Context, client *live.Client, add []N, remove []string) error {
	texts := make([]string, len(add))
	for i, n := range add {
		texts[i] = Text(n)
	}
	if err := client.ChangeNotes(ctx, texts, remove); err != nil {
		return fmt.Errorf("the notes of this run, which the cluster keeps as client quotas: %w", err)
	}
	for i, n := range add {
		j[texts[i]] = n
	}
	for _, text := range remove {
		delete(j, text)
	}
	return nil
}

// Claim puts own in the place of any other run, and returns the journal with all that those runs had written by then.
func Claim[N Note](ctx context.Context, client *live.Client, own N) (Journal[N], error) {
	j, err := Read[N](ctx, client, live.AnyBroker)
	if err != nil {
		return nil, err
	}
	if err := j.Change(ctx, client, []N{own}, j.Texts(N.IsRun)); err != nil {
		return nil, err
	}
	err = Persist(ctx, client, func() (err error) {
		if j, err = Read[N](ctx, client, live.AnyBroker); err == nil && !j.Has(own) {
			return ErrReplaced // or the broker does not show the note yet
		}
		return err
	})
	return j, err
}

// RetryTimeout is how long a cluster may fail to answer, or to show a change.
func RetryTimeout(client *live.Client) time.Duration { return max(30*time.Second, client.Timeout()) }

// Persist tries until it works, or RetryTimeout has passed.
func Persist(ctx context.Context, client *live.Client, try func() error) error {
	for began := time.Now(); ; live.Pause(ctx, min(time.Second, 20*time.Millisecond+time.Since(began)/4)) {
		if err := try(); err == nil || ctx.Err() != nil || time.Since(began) > RetryTimeout(client) {
			return err
		}
	}
}

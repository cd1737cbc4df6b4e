package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/view"
	"kdir/store/coordinator"
	"kdir/store/kraft"
)

// Action is what a step does.
type Action string

// The actions.
const (
	CreateTopic   Action = "create_topic"
	AddPartitions Action = "add_partitions"
	AlterConfigs  Action = "alter_configs"
	DeleteTopic   Action = "delete_topic"
	// FinishTopic makes the directories that an interrupted run left out.
	FinishTopic Action = "finish_topic"
)

// Step is one change to one entity.
type Step struct {
	Action Action `json:"action"`
	view.Entity
	// Partitions is the count afterwards, and for a deletion the count before.
	// For a new topic 0 asks for the broker's default, as for ReplicationFactor.
	Partitions        int32 `json:"partitions,omitempty"`
	OldPartitions     int32 `json:"old_partitions,omitempty"`
	ReplicationFactor int32 `json:"replication_factor,omitempty"`
	// Assignment, if set, lists the replicas of each new partition.
	Assignment [][]int32      `json:"assignment,omitempty"`
	Configs    []ConfigChange `json:"configs"`
	// SizeBytes is what a deletion frees, if that is known.
	SizeBytes *int64 `json:"size_bytes,omitempty"`
	// Groups are those whose commits an offline deletion removes.
	Groups []string `json:"groups_with_commits,omitempty"`
	// Expiring is what the next retention run would delete under the new configs, if that is known.
	Expiring *Expiring `json:"next_retention_run,omitempty"`
	Notes    []string  `json:"notes"`
	Risks    []string  `json:"-"` // sentences that need confirming
	// Warnings are those of Risks that the command line itself does not state.
	Warnings []string `json:"-"`
	Done     bool     `json:"done"`

	topicID *kraft.UUID // of a topic to delete, if it is known
	lost    []change.Lost
	// commits go with a topic that is deleted offline, and commitsUnread is why there may be more.
	commits       []coordinator.Key
	commitsUnread error
	// mayBeNeedless accepts that another client has created or deleted the topic first. needless is set if one has.
	mayBeNeedless, needless bool
}

// Expiring is an amount of data that retention would delete.
type Expiring struct {
	Segments int   `json:"segments"`
	Bytes    int64 `json:"bytes"`
}

// ConfigChange sets or deletes one key. Old and New are for showing: a secret reads "(hidden)".
type ConfigChange struct {
	Name string  `json:"name"`
	Old  *string `json:"old"` // null if it was not set
	New  *string `json:"new"` // null if it is deleted
	// Value is what to store, or nil to delete.
	Value *string `json:"-"`
}

func (c ConfigChange) String() string {
	show := func(value *string) string { return readable(c.Name, *value) }
	switch {
	case c.Old == nil:
		return fmt.Sprintf("+ %s=%s", c.Name, show(c.New))
	case c.New == nil:
		return fmt.Sprintf("- %s=%s", c.Name, show(c.Old))
	}
	return fmt.Sprintf("~ %s=%s, was %s", c.Name, show(c.New), show(c.Old))
}

func (s *Step) note(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

func (s *Step) warn(risk string) {
	s.Risks, s.Warnings = append(s.Risks, risk), append(s.Warnings, risk)
}

// Plan is the steps of a command, before and after they are taken.
type Plan struct {
	// NewNode is the server.properties of a node that is made from nothing.
	NewNode string  `json:"new_server_properties,omitempty"`
	Steps   []*Step `json:"changes"`
	// ACLs are those that a file adds. They are nil if it does not speak of any.
	ACLs []kraft.ACL `json:"acls,omitzero"`
	// Conflicts are differences from a file that no step can remove.
	Conflicts []string `json:"conflicts"`
	Notes     []string `json:"notes"`

	editor    *Editor
	acls      *ACLPlan      // set along with ACLs
	unaltered []view.Entity // that already have the configs asked for
	// fromFile makes any step count as drift.
	fromFile bool
}

// validated returns the plan once the cluster has nothing against it.
func (p *Plan) validated(ctx context.Context) (*Plan, error) {
	if err := p.editor.Validate(ctx, p.Steps); err != nil {
		return nil, err
	}
	p.dropNeedless()
	return p, nil
}

// dropNeedless replaces with a note each step that the cluster has shown to be needless.
func (p *Plan) dropNeedless() {
	p.Steps = slices.DeleteFunc(p.Steps, func(s *Step) bool {
		if s.needless && s.Action == DeleteTopic {
			p.noteGone(s.Name)
		} else if s.needless {
			p.noteExisting(s.Name)
		}
		return s.needless
	})
}

func (p *Plan) noteExisting(topic string) {
	p.Notes = append(p.Notes, fmt.Sprintf("Topic %s already exists.", topic))
}

func (p *Plan) noteGone(topic string) {
	p.Notes = append(p.Notes, fmt.Sprintf("Topic %s has been deleted already.", topic))
}

// CheckDeletions says why a cluster would refuse the plan's deletions, as far as it tells. A dry run needs that,
// since a broker cannot be asked only to validate a deletion.
func (p *Plan) CheckDeletions(ctx context.Context) error {
	var topics []string
	for _, step := range p.Steps {
		if step.Action == DeleteTopic {
			topics = append(topics, step.Name)
		}
	}
	if len(topics) == 0 || !p.editor.View.Live() {
		return nil
	}
	return p.editor.View.Client.CheckDeletable(ctx, topics)
}

// Loss implements change.Plan.
func (p *Plan) Loss() (loss change.Loss) {
	for _, step := range p.Steps {
		loss.Records, loss.Risks = append(loss.Records, step.lost...), append(loss.Risks, step.Risks...)
	}
	if p.acls != nil {
		loss.Risks = append(loss.Risks, p.acls.risks...)
	}
	return loss
}

// Verdict implements change.Plan. It is a failure.Found if the cluster differs from a file.
func (p *Plan) Verdict() error {
	if count := len(p.Steps) + len(p.ACLs) + len(p.Conflicts); p.fromFile && count > 0 {
		return failure.Found("found %s from the file", ui.Count(count, "difference"))
	}
	return nil
}

// Apply implements change.Plan. Afterwards the plan lists only the steps that took effect.
func (p *Plan) Apply(ctx context.Context, env change.Env) (_ change.Report, err error) {
	if len(p.Steps) > 0 {
		err = p.editor.Apply(ctx, env.Writer, p.Steps)
	}
	p.dropNeedless()
	p.Steps = slices.DeleteFunc(p.Steps, func(s *Step) bool { return !s.Done })
	if p.acls != nil {
		// After the topics, since the ACLs may take away this user's right to change those.
		_, aclsErr := p.acls.Apply(ctx, env)
		p.ACLs, err = append(p.ACLs[:0], p.acls.ACLs...), errors.Join(err, aclsErr)
	}
	if len(p.Conflicts) > 0 {
		err = errors.Join(
			err,
			fmt.Errorf("%s from the file cannot be removed; change the file", ui.Count(len(p.Conflicts), "difference")),
		)
	}
	return p, err
}

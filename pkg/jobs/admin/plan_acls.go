package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/acl"
	"kdir/pkg/core/change"
	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
)

// ACLPlan adds ACLs, or removes them.
type ACLPlan struct {
	// ACLs are those that change, sorted.
	ACLs []kraft.ACL `json:"acls"`
	// Existing are those to add that are there already.
	Existing []kraft.ACL `json:"existing,omitzero"`
	// Remaining are not removed, although they apply to the resources and principals that were named.
	Remaining []kraft.ACL `json:"remaining,omitzero"`

	view    *view.View
	before  []kraft.ACL
	removes bool
	risks   []string
	// unenforced is set if the node is known to have no authorizer.
	unenforced bool
}

func newACLPlan(ctx context.Context, v *view.View) (p *ACLPlan, err error) {
	if node := v.Node(); node != nil {
		if err := node.CheckMetadataWritable(); err != nil {
			return nil, err
		}
	}
	p = &ACLPlan{view: v}
	p.before, err = v.ACLs(ctx)
	return p, err
}

func hasACL(sorted []kraft.ACL, a kraft.ACL) bool {
	_, found := slices.BinarySearchFunc(sorted, a, kraft.ACL.Compare)
	return found
}

func sortedACLs(acls []kraft.ACL) []kraft.ACL {
	return slices.Compact(slices.SortedFunc(slices.Values(acls), kraft.ACL.Compare))
}

// PlanAddACLs plans adding those of the ACLs that do not exist.
func PlanAddACLs(ctx context.Context, v *view.View, wanted []kraft.ACL) (*ACLPlan, error) {
	p, err := newACLPlan(ctx, v)
	if err != nil {
		return nil, err
	}
	p.Existing = []kraft.ACL{}
	for _, a := range sortedACLs(wanted) {
		if hasACL(p.before, a) {
			p.Existing = append(p.Existing, a)
		} else {
			p.ACLs = append(p.ACLs, a)
		}
	}
	return p, p.validate(ctx)
}

// PlanRemoveACLs plans removing the ACLs that match.
func PlanRemoveACLs(ctx context.Context, v *view.View, request acl.Request) (*ACLPlan, error) {
	p, err := newACLPlan(ctx, v)
	if err != nil {
		return nil, err
	}
	request.Trim(p.before...)
	f, err := request.Filter()
	if err != nil {
		return nil, failure.Invalid("%w", err)
	}
	p.removes, p.ACLs, p.Remaining = true, f.Select(p.before), append([]kraft.ACL{}, f.NearMisses(p.before)...)
	return p, p.validate(ctx)
}

// validate stands in for the controller, which cannot be asked without making the change.
func (p *ACLPlan) validate(ctx context.Context) (err error) {
	switch {
	case len(p.ACLs) == 0:
		return nil
	case p.view.Live():
		err = p.view.Client.CheckMayAlterACLs(ctx)
	default:
		var records []kraft.Encodable
		if records, err = p.records(); err == nil {
			err = store.CheckMetadataFits(records, kraft.LevelLatest) // an ACL's record is the same at every level
		}
	}
	if err == nil && !p.removes {
		err = cmp.Or(p.checkRanges(ctx), p.checkOperations(ctx))
	}
	if err != nil {
		return err
	}
	return p.findRisks(p.view.Authorizer(ctx))
}

// checkRanges refuses a range of hosts where Kafka 4.4 does. An older Kafka stores it, and never applies it.
func (p *ACLPlan) checkRanges(ctx context.Context) error {
	at := slices.IndexFunc(p.ACLs, func(a kraft.ACL) bool { return acl.IsRange(a.Host) })
	if at < 0 {
		return nil
	}
	releases, err := p.view.Releases(ctx)
	if releases.MetadataVersion >= kraft.LevelCIDR {
		return nil
	}
	return cmp.Or(err, failure.Invalid(
		"the host %s is a range, which needs Kafka 4.4 with a metadata.version of at least 4.4-IV1; name each address",
		p.ACLs[at].Host,
	))
}

// checkOperations refuses TwoPhaseCommit where a Kafka before 4.1 may read it.
// Such a broker loads the ACL with an unknown operation, and then fails every request to list the ACLs.
func (p *ACLPlan) checkOperations(ctx context.Context) error {
	if !slices.ContainsFunc(p.ACLs, func(a kraft.ACL) bool { return a.Operation == kraft.OpTwoPhaseCommit }) {
		return nil
	}
	const first = "4.1"
	releases, err := p.view.Releases(ctx)
	oldest := config.ReleaseOf(releases.MetadataVersion)
	if err == nil && releases.MetadataVersion > 0 && len(releases.Brokers) > 0 {
		oldest = slices.Min(slices.Collect(maps.Values(releases.Brokers)))
	}
	if oldest >= first {
		return nil
	}
	return cmp.Or(err, failure.Invalid(
		"the operation TwoPhaseCommit needs Kafka %s, and an older broker could no longer list any ACL; "+
			"add it once such a release has run here",
		first,
	))
}

// records returns the change as the controller would write it.
func (p *ACLPlan) records() (records []kraft.Encodable, _ error) {
	if !p.removes {
		for _, a := range p.ACLs {
			records = append(records, &kraft.ACLRecord{ID: kraft.NewUUID(), ACL: a})
		}
		return records, nil
	}
	ids := map[kraft.ACL][]kraft.UUID{}
	for id, a := range p.view.Image().ACLs {
		ids[a] = append(ids[a], id)
	}
	for _, a := range p.ACLs {
		if len(ids[a]) > 1 {
			return nil, fmt.Errorf("the metadata holds %q twice, and a controller stops on the second removal", acl.Sentence(a))
		}
		records = append(records, &kraft.RemoveACLRecord{ID: ids[a][0]})
	}
	return records, nil
}

// Loss implements change.Plan.
func (p *ACLPlan) Loss() change.Loss { return change.Risky(p.risks...) }

// Verdict implements change.Plan.
func (p *ACLPlan) Verdict() error { return nil }

// Apply implements change.Plan. On disk the change is one batch. Afterwards the plan lists only what took effect.
func (p *ACLPlan) Apply(ctx context.Context, env change.Env) (_ change.Report, err error) {
	switch {
	case len(p.ACLs) == 0:
	case p.view.Live():
		err = p.send(ctx)
	default:
		records, _ := p.records() // validate has made them once
		if err = ctx.Err(); err == nil {
			err = env.Writer.AppendMetadata(env.Now, records)
		}
		if err != nil {
			p.ACLs = nil
		}
	}
	return change.Outcome(p, err)
}

func (p *ACLPlan) send(ctx context.Context) (err error) {
	client := p.view.Client
	ordered := slices.Clone(p.ACLs)
	slices.SortStableFunc(ordered, func(a, b kraft.ACL) int { return p.turn(a) - p.turn(b) })
	var done []kraft.ACL
	if p.removes {
		done, err = client.DeleteACLs(ctx, ordered, len(p.before))
	} else {
		done, err = client.CreateACLs(ctx, ordered)
	}
	if _, refused := errors.AsType[*live.Refusal](err); err != nil && (!refused || errors.Is(err, kerr.RequestTimedOut)) {
		err = fmt.Errorf("%w; the change may still take effect, and the same command finishes it", err)
	}
	p.ACLs = sortedACLs(done)
	// The broker learns of the change a moment after the controller has answered, and a script's next line can come sooner.
	ctx, cancel := context.WithTimeout(ctx, min(maxSettle, client.Timeout()))
	defer cancel()
	for pause := 2 * time.Millisecond; !p.shown(ctx) && live.Pause(ctx, pause); {
		pause = min(2*pause, 100*time.Millisecond)
	}
	return err
}

// turn orders a change that may stop halfway: first what takes access away, then what gives it,
// and last the cluster's ACLs, which may take away this user's right to go on.
func (p *ACLPlan) turn(a kraft.ACL) int {
	switch {
	case a.ResourceType == kraft.ACLCluster:
		return 2
	case p.removes == (a.Permission == kraft.ACLDeny):
		return 1
	}
	return 0
}

func (p *ACLPlan) shown(ctx context.Context) bool {
	now, err := p.view.ACLs(ctx)
	return err != nil || !slices.ContainsFunc(p.ACLs, func(a kraft.ACL) bool { return hasACL(now, a) == p.removes })
}

// Changes implements change.Report.
func (p *ACLPlan) Changes() (changes []change.Change) {
	for _, a := range p.ACLs {
		c := change.Change{Action: "add_acl", Detail: acl.Sentence(a)}
		if p.removes {
			c.Action = "remove_acl"
		}
		changes = append(changes, c)
	}
	return changes
}

// Print implements ui.Result.
func (p *ACLPlan) Print(page *ui.Page) {
	switch count := ui.Count(len(p.ACLs), "ACL"); {
	case len(p.ACLs) == 0 && p.removes:
		page.Line("No ACL matches.")
	case len(p.ACLs) == 0:
	case p.removes:
		page.Line("%s %s:", page.Tense("Removed", "Would remove"), count)
	default:
		page.Line("%s %s:", page.Tense("Added", "Would add"), count)
	}
	printACLs(page, p.ACLs)
	if p.unenforced && !p.removes {
		page.Styled(ui.Caution, "No ACL is enforced, since the node has no authorizer.")
	}
	if len(p.Existing) > 0 {
		page.Line("Already there: %s.", ui.Count(len(p.Existing), "ACL"))
	}
	if len(p.Remaining) > 0 {
		page.Styled(ui.Caution, "These still apply, since the flags do not match them exactly:")
		printACLs(page, p.Remaining)
	}
}

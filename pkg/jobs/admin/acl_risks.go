package admin

import (
	"fmt"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/acl"
	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
	"kdir/store/kraft"
)

// maxNamedInRisk bounds the resources, principals and doubts that are spelled out.
const maxNamedInRisk = 5

func (p *ACLPlan) risk(format string, args ...any) {
	p.risks = append(p.risks, fmt.Sprintf(format, args...))
}

func (p *ACLPlan) after() []kraft.ACL {
	if p.removes {
		return slices.DeleteFunc(slices.Clone(p.before), func(a kraft.ACL) bool { return hasACL(p.ACLs, a) })
	}
	return slices.Concat(p.before, p.ACLs)
}

// isNew reports whether no broker has run on the node, so that it has no client to lose.
func (p *ACLPlan) isNew() bool { return !p.view.Live() && len(p.view.Image().Brokers) == 0 }

// findRisks finds what a change does beyond what its ACLs say. It refuses one after which the node cannot start.
func (p *ACLPlan) findRisks(authorizer view.Authorizer) error {
	after := p.after()
	if err := p.checkNodeStarts(authorizer, after); err != nil {
		return err
	}
	if p.removes {
		p.risk("This removes %s. Clients gain or lose those rights as soon as a broker reads the change.",
			ui.Count(len(p.ACLs), "ACL"))
	} else {
		p.doubtEnforcement(authorizer)
		p.doubtEach(authorizer.SuperUsers.Value)
	}
	if p.unenforced = authorizer.Class.Known && authorizer.Class.Value == "" && !p.view.Live(); p.unenforced {
		return nil
	}
	p.findOpenedOrClosed(authorizer.AllowEveryone, after)
	p.findLockOuts(after)
	return nil
}

func (p *ACLPlan) checkNodeStarts(authorizer view.Authorizer, after []kraft.ACL) error {
	if !authorizer.RegistersAsAnonymous || authorizer.Class.Value != config.StandardAuthorizer ||
		!authorizer.AllowEveryone.Known || !authorizer.SuperUsers.Known ||
		slices.Contains(authorizer.SuperUsers.Value, config.Anonymous) {
		return nil
	}
	registers := func(acls []kraft.ACL) bool {
		return acl.MayOnCluster(acls, config.Anonymous, kraft.OpClusterAction, authorizer.AllowEveryone.Value)
	}
	if registers(p.before) && !registers(after) {
		return fmt.Errorf(
			"the broker would no longer start: it is %s to its controller, and would lose ClusterAction on the cluster; "+
				"first add that user to super.users, or allow it that operation",
			config.Anonymous,
		)
	}
	return nil
}

func (p *ACLPlan) doubtEnforcement(authorizer view.Authorizer) {
	switch class := authorizer.Class; {
	case p.view.Live() || class.Value == config.StandardAuthorizer:
	case !class.Known:
		p.risk("These ACLs count only if the broker sets %s, which is unknown: %s. Pass --server-properties, or --override.",
			config.AuthorizerClass, failure.Text(class.Reason))
	case class.Value == "":
		lines := config.AuthorizerClass + "=" + config.StandardAuthorizer
		if authorizer.RegistersAsAnonymous {
			lines += " and " + config.SuperUsers + "=" + config.Anonymous
		}
		p.risk("The broker will ignore these ACLs and let everyone do everything, until %s has %s.",
			p.view.Node().Static.Path, lines)
	case !p.isNew():
		p.risk("The authorizer %s may keep its rules elsewhere, and ignore these ACLs.", class.Value)
	}
}

func (p *ACLPlan) doubtEach(superUsers []string) {
	var doubts []string
	for _, a := range p.ACLs {
		doubt := acl.Doubt(a)
		if a.Permission == kraft.ACLDeny && slices.Contains(superUsers, a.Principal) {
			doubt = fmt.Sprintf("A denial has no effect on %s, which is in %s.", a.Principal, config.SuperUsers)
		}
		if doubt != "" && len(doubts) < maxNamedInRisk && !slices.Contains(doubts, doubt) {
			doubts = append(doubts, doubt)
		}
	}
	p.risks = append(p.risks, doubts...)
}

// findOpenedOrClosed finds the resources that get their first ACL, or lose their last.
func (p *ACLPlan) findOpenedOrClosed(allowEveryone view.Fact[bool], after []kraft.ACL) {
	if allowEveryone.Known && !allowEveryone.Value || p.isNew() && !p.removes {
		return
	}
	others := acl.CoverageOf(p.before)
	if p.removes {
		others = acl.CoverageOf(after)
	}
	var resources []string
	for _, a := range p.ACLs {
		if !others.Includes(a.ACLPattern) {
			resources = append(resources, acl.Describe(a.ACLPattern))
		}
	}
	if len(resources) == 0 {
		return
	}
	named, why := ui.List(slices.Compact(resources), maxNamedInRisk), "as "+config.AllowEveryone+" is true"
	if !allowEveryone.Known {
		why = fmt.Sprintf("if %s is true (%s)", config.AllowEveryone, failure.Text(allowEveryone.Reason))
	}
	if p.removes {
		p.risk("Everyone may then do everything on %s, wherever no ACL is left, %s.", named, why)
	} else {
		p.risk("Whoever has no ACL of their own loses access to %s, which everyone may use today, %s.", named, why)
	}
}

// findLockOuts finds denials for everyone, and the loss of the two rights without which a cluster cannot be run.
func (p *ACLPlan) findLockOuts(after []kraft.ACL) {
	var closed []string
	for _, a := range p.ACLs {
		if !p.removes && a.Permission == kraft.ACLDeny && acl.IsForEveryone(a) {
			closed = append(closed, a.Operation.Title()+" on "+acl.Describe(a.ACLPattern))
		}
	}
	if len(closed) > 0 {
		p.risk("Everyone but the super users loses %s, since a denial beats every other ACL.", ui.List(closed, maxNamedInRisk))
	}
	if losers := p.losersOf(kraft.OpClusterAction, after); losers != "" {
		p.risk(
			"ClusterAction on the cluster is taken from %s. A broker with that login stops working, unless it is a super user.",
			losers,
		)
	}
	if losers := p.losersOf(kraft.OpAlter, after); losers != "" {
		p.risk("Alter on the cluster is taken from %s. Without it only a super user can change ACLs, or undo this.", losers)
	}
}

// losersOf names the principals from which the change takes a right on the cluster that an ACL gave them.
func (p *ACLPlan) losersOf(op kraft.ACLOperation, after []kraft.ACL) string {
	onCluster := func(acls []kraft.ACL) []kraft.ACL {
		return slices.DeleteFunc(slices.Clone(acls), func(a kraft.ACL) bool { return a.ResourceType != kraft.ACLCluster })
	}
	before, after := onCluster(p.before), onCluster(after)
	var losers []string
	for _, a := range slices.Concat(before, after) {
		if acl.MayOnCluster(before, a.Principal, op, false) && !acl.MayOnCluster(after, a.Principal, op, false) {
			losers = append(losers, a.Principal)
		}
	}
	for _, a := range p.ACLs {
		if !p.removes && acl.DeniesAtOneHost(a, before, op) {
			losers = append(losers, a.Principal+" at "+a.Host)
		}
	}
	slices.Sort(losers)
	return ui.List(slices.Compact(losers), maxNamedInRisk)
}

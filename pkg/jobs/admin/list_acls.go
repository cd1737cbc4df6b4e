package admin

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/acl"
	"kdir/pkg/core/view"
	"kdir/store/kraft"
)

// ACLList is the result of `acls list`.
type ACLList struct {
	ACLs []kraft.ACL `json:"acls"`
	// Enforced is whether there is an authorizer.
	Enforced view.Fact[bool] `json:"enforced"`
	// Warnings say what limits the answer.
	Warnings []string `json:"-"`

	principals []string
	nearMisses int
}

const notEnforced = "server.properties sets no authorizer.class.name, so the broker ignores ACLs and lets everyone do everything"

// ListACLs lists the ACLs that match a filter and, if any are given, are for one of the principals.
func ListACLs(ctx context.Context, v *view.View, f acl.Filter, principals []string) (*ACLList, error) {
	all, err := v.ACLs(ctx)
	if err != nil {
		return nil, err
	}
	if len(principals) > 0 {
		all = slices.DeleteFunc(all, func(a kraft.ACL) bool { return !slices.Contains(principals, a.Principal) })
	}
	list := &ACLList{ACLs: f.Select(all), Enforced: view.Known(true), principals: principals, nearMisses: len(f.NearMisses(all))}
	if v.Live() {
		return list, nil
	}
	switch class := v.Authorizer(ctx).Class; {
	case !class.Known:
		list.Enforced = view.Unknown[bool](class.Reason)
	case class.Value == "":
		list.Enforced, list.Warnings = view.Known(false), []string{notEnforced}
	}
	if v.MayBeStale() {
		list.Warnings = append(list.Warnings, "these ACLs are as old as this node's stop; for today's, pass --bootstrap-server")
	}
	return list, nil
}

// Print implements ui.Result.
func (l *ACLList) Print(page *ui.Page) {
	if len(l.ACLs) == 0 {
		page.Line("No ACLs.")
	}
	printACLs(page, l.ACLs)
	if l.nearMisses > 0 {
		page.Line("Left out: %s under other patterns. To see all that apply, pass --resource-pattern-type match.",
			ui.Count(l.nearMisses, "ACL"))
	}
}

// printACLs prints sorted ACLs, with one row for those that differ only in the operation.
func printACLs(page *ui.Page, acls []kraft.ACL) {
	table := ui.NewTable(ui.Left("RESOURCE"), ui.Left("PRINCIPAL"), ui.Left("HOST"), ui.Left("PERMISSION"), ui.Left("OPERATIONS"))
	var operations []string
	for i, a := range acls {
		operations = append(operations, a.Operation.Title())
		if i+1 < len(acls) {
			if a.Operation = acls[i+1].Operation; a == acls[i+1] {
				continue
			}
		}
		table.Row(acl.Describe(a.ACLPattern), a.Principal, a.Host, a.Permission.Verb(), strings.Join(operations, ", "))
		operations = nil
	}
	page.Table(table)
}

// PrintKafka prints what kafka-acls --list does.
func (l *ACLList) PrintKafka(w io.Writer) {
	const title = "Current ACLs"
	if len(l.principals) == 0 {
		printKafkaACLs(w, title, l.ACLs)
	}
	for _, principal := range slices.Compact(slices.Sorted(slices.Values(l.principals))) {
		fmt.Fprintf(w, "ACLs for principal `%s`\n", ui.Escape(principal))
		printKafkaACLs(w, title,
			slices.DeleteFunc(slices.Clone(l.ACLs), func(a kraft.ACL) bool { return a.Principal != principal }))
	}
}

func printKafkaACLs(w io.Writer, title string, acls []kraft.ACL) {
	for i, a := range acls {
		if i == 0 || acls[i-1].ACLPattern != a.ACLPattern {
			fmt.Fprintf(w, "%s for resource `ResourcePattern(resourceType=%s, name=%s, patternType=%s)`:\n",
				title, a.ResourceType, ui.Escape(a.ResourceName), a.PatternType)
		}
		fmt.Fprintf(w, "\t(principal=%s, host=%s, operation=%s, permissionType=%s)\n",
			ui.Escape(a.Principal), ui.Escape(a.Host), a.Operation, a.Permission)
		if i+1 == len(acls) || acls[i+1].ACLPattern != a.ACLPattern {
			fmt.Fprintln(w)
		}
	}
}

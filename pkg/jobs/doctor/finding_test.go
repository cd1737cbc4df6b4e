package doctor

import "testing"

func TestAMilderFindingDoesNotHideASevereOneOfItsSubject(t *testing.T) {
	overdue := Finding{Kind: kindHangingTransaction, Severity: warning, Subject: "orders-0", Fix: "list"}
	hanging := Finding{Kind: kindHangingTransaction, Severity: critical, Subject: "orders-0", Fix: "abort"}
	for _, order := range [][]Finding{{overdue, hanging}, {hanging, overdue}} {
		e := &exam{listed: index{}}
		for _, f := range order {
			e.add(f)
		}
		if found := e.report.Findings; len(found) != 1 || found[0].Severity != critical || found[0].Fix != "abort" {
			t.Errorf("%s first: got %d findings, the first %+v", order[0].Fix, len(found), found[0])
		}
	}
}

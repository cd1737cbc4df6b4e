package records

import (
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/itchyny/gojq"

	"kdir/pkg/base/lazy"
)

// This file finds expressions that are valid jq, but hold for far more records than their author meant.
// No message quotes the expression, which may hold a secret.

// conditions yields the parts of an expression whose results count as true or false.
func conditions(q *gojq.Query) iter.Seq[*gojq.Query] {
	return func(yield func(*gojq.Query) bool) {
		for left := []*gojq.Query{q}; len(left) > 0 && yield(left[0]); {
			left = append(left[1:], conditionsIn(left[0])...)
		}
	}
}

func conditionsIn(q *gojq.Query) []*gojq.Query {
	switch t := q.Term; {
	case q.Op == gojq.OpAnd || q.Op == gojq.OpOr || q.Op == gojq.OpComma:
		return []*gojq.Query{q.Left, q.Right}
	case q.Op == gojq.OpPipe && isCall(q.Left.Term, "select"):
		return []*gojq.Query{q.Left, q.Right}
	case q.Op == gojq.OpPipe:
		return []*gojq.Query{q.Right}
	case t == nil || len(t.SuffixList) > 0:
	case t.Type == gojq.TermTypeQuery:
		return []*gojq.Query{t.Query}
	case (isCall(t, "select") || isCall(t, "any") || isCall(t, "all")) && len(t.Func.Args) > 0:
		return t.Func.Args[len(t.Func.Args)-1:]
	}
	return nil
}

func isCall(t *gojq.Term, name string) bool {
	return t != nil && t.Type == gojq.TermTypeFunc && t.Func.Name == name
}

func assigns(q *gojq.Query) bool {
	for condition := range conditions(q) {
		if condition.Op == gojq.OpAssign {
			return true
		}
	}
	return false
}

// checkSlips is for a filter that removes what it selects. code is the expression, with every text but the empty one as "x".
func (w *Where) checkSlips(code string) error {
	if jqEmptyOperand().MatchString(code) {
		return errors.New(`a text in --where is empty, as an unset variable would leave it; to mean that, test its length`)
	}
	for q := range conditions(w.query) {
		if isNeverFalse(q) {
			return errors.New(`a condition in --where is only a value, and so holds for every record; ` +
				`compare each one, as in '.key == "a" or .key == "b"'`)
		}
		if path := smallerPath(q); path != "" && !strings.Contains(w.query.String(), path+" != null") {
			return errors.New("in --where a missing field is less than any value, " +
				"so this would select every record without it; write it like '.value.age != null and .value.age < 18'")
		}
	}
	return nil
}

var jqEmptyOperand = lazy.Regexp(`(?:[=!]=|[<>]=?|\b(?:contains|startswith|endswith|test|match|r?index)\s*\()\s*""|""\s*[=!]=`)

// neverFalse are functions that look like a test. To jq, 0, "" and [] are true as well.
var neverFalse = []string{"length", "indices", "map", "keys", "split", "type", "tostring", "tojson"}

func isNeverFalse(q *gojq.Query) bool {
	switch t := q.Term; {
	case q.Op == gojq.OpAlt:
		return isNeverFalse(q.Right)
	case t == nil:
		return q.Op == gojq.OpModify
	case len(t.SuffixList) > 0:
		return false
	case t.Type == gojq.TermTypeFunc:
		return slices.Contains(neverFalse, t.Func.Name)
	default:
		return slices.Contains([]gojq.TermType{
			gojq.TermTypeString, gojq.TermTypeNumber, gojq.TermTypeUnary, gojq.TermTypeTrue,
			gojq.TermTypeArray, gojq.TermTypeObject,
		}, t.Type)
	}
}

// smallerPath returns the path that q wants to be less than something, if a record can lack it. Otherwise it returns "".
func smallerPath(q *gojq.Query) string {
	var smaller *gojq.Query
	switch q.Op {
	case gojq.OpLt, gojq.OpLe:
		smaller = q.Left
	case gojq.OpGt, gojq.OpGe:
		smaller = q.Right
	default:
		return ""
	}
	for smaller.Term != nil && smaller.Term.Type == gojq.TermTypeQuery && len(smaller.Term.SuffixList) == 0 {
		smaller = smaller.Term.Query
	}
	if smaller.Term == nil || smaller.Term.Type != gojq.TermTypeIndex && smaller.Term.Type != gojq.TermTypeIdentity {
		return ""
	}
	path := smaller.String()
	if path == ".offset" || path == ".partition" || path == ".timestamp" {
		return ""
	}
	return path
}

package records

import (
	"strings"

	"github.com/itchyny/gojq"

	"kdir/pkg/core/payload"
)

// This file finds the members of a record that an expression can read, so that the others need not be parsed.
// It evaluates nothing. Whatever it does not know is taken to read all of its input.

// membersRead returns what decides whether the expression's results are true.
func membersRead(q *gojq.Query) *payload.Members {
	record := &payload.Members{}
	follow(q, record)
	return record
}

// follow adds what q reads to its input. If q's results are a part of the input, it returns that part, and the caller
// adds what it reads of them. A nil input or result is a value that is whole already, such as a sum or a literal.
func follow(q *gojq.Query, input *payload.Members) *payload.Members {
	switch {
	case q == nil || input == nil:
	case len(q.FuncDefs)+len(q.Imports)+len(q.Patterns) > 0:
		input.AddAll()
	case q.Term != nil:
		return followTerm(q.Term, input)
	case q.Op == gojq.OpPipe:
		return follow(q.Right, follow(q.Left, input))
	case q.Op == gojq.OpAnd || q.Op == gojq.OpOr: // an object is true whatever it holds
		follow(q.Left, input)
		follow(q.Right, input)
	case onlyReadsOperands(q.Op):
		readAll(input, q.Left, q.Right)
	default:
		input.AddAll()
	}
	return nil
}

func onlyReadsOperands(op gojq.Operator) bool {
	switch op {
	case gojq.OpComma, gojq.OpAlt, gojq.OpAdd, gojq.OpSub, gojq.OpMul, gojq.OpDiv, gojq.OpMod,
		gojq.OpEq, gojq.OpNe, gojq.OpGt, gojq.OpLt, gojq.OpGe, gojq.OpLe:
		return true
	}
	return false
}

// readAll adds the whole of each query's results.
func readAll(input *payload.Members, queries ...*gojq.Query) {
	for _, q := range queries {
		addAll(follow(q, input))
	}
}

func addAll(part *payload.Members) {
	if part != nil {
		part.AddAll()
	}
}

func followTerm(t *gojq.Term, input *payload.Members) *payload.Members {
	part := followHead(t, input)
	for _, suffix := range t.SuffixList {
		switch {
		case suffix.Index != nil:
			part = followIndex(suffix.Index, part, input)
		case suffix.Iter:
			addAll(part)
			part = nil
		}
	}
	return part
}

// followHead is follow for a term without its suffixes.
func followHead(t *gojq.Term, input *payload.Members) *payload.Members {
	switch t.Type {
	case gojq.TermTypeNull, gojq.TermTypeTrue, gojq.TermTypeFalse, gojq.TermTypeNumber:
	case gojq.TermTypeIdentity:
		return input
	case gojq.TermTypeIndex:
		return followIndex(t.Index, input, input)
	case gojq.TermTypeQuery:
		return follow(t.Query, input)
	case gojq.TermTypeString:
		readAll(input, t.Str.Queries...)
	case gojq.TermTypeArray:
		readAll(input, t.Array.Query)
	case gojq.TermTypeUnary:
		addAll(followTerm(t.Unary.Term, input))
	case gojq.TermTypeTry: // what catches gets the error, not the input
		readAll(input, t.Try.Body)
	case gojq.TermTypeFunc:
		return followCall(t.Func, input)
	default:
		input.AddAll()
	}
	return nil
}

func followCall(call *gojq.Func, input *payload.Members) *payload.Members {
	switch {
	case call.Name == "select" && len(call.Args) == 1:
		follow(call.Args[0], input)
		return input
	case call.Name != "now" && !strings.HasPrefix(call.Name, "$"):
		input.AddAll()
	}
	return nil
}

// followIndex takes what is indexed, and the input of the expressions between the brackets.
func followIndex(index *gojq.Index, indexed, input *payload.Members) *payload.Members {
	name, constant := constantName(index)
	if constant && indexed != nil {
		return indexed.Add(name)
	}
	addAll(indexed)
	if readAll(input, index.Start, index.End); index.Str != nil {
		readAll(input, index.Str.Queries...)
	}
	return nil
}

// constantName returns the name in .name, ."name" or .["name"].
func constantName(index *gojq.Index) (name string, constant bool) {
	text := index.Str
	if q := index.Start; q != nil && !index.IsSlice && len(q.FuncDefs) == 0 && q.Term != nil &&
		q.Term.Type == gojq.TermTypeString && len(q.Term.SuffixList) == 0 {
		text = q.Term.Str
	}
	if text != nil {
		return text.Str, len(text.Queries) == 0
	}
	return index.Name, index.Name != ""
}

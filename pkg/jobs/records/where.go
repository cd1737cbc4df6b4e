package records

import (
	"context"
	"errors"
	"fmt"
	"runtime/metrics"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/itchyny/gojq"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/units"
	"kdir/pkg/core/payload"
)

// Where is a jq expression, which sees a record as the object that JSON prints.
type Where struct {
	query *gojq.Query
	// overLimit is set once the expression has taken too much memory, which ends the read.
	overLimit atomic.Bool
}

const (
	maxWhereMemory      = 256_000_000
	memoryCheckInterval = 5 * time.Millisecond
)

// ParseWhere compiles an expression. It can read no file, input or variable of the environment.
func ParseWhere(text string) (*Where, error) {
	const maxBytes = 10_000
	if len(text) > maxBytes {
		return nil, failure.Invalid("--where is longer than the limit of %d bytes", maxBytes)
	}
	query, err := gojq.Parse(text)
	readsEnvironment := false
	if err == nil {
		_, err = gojq.Compile(query, gojq.WithEnvironLoader(func() []string {
			readsEnvironment = true
			return nil
		}))
	}
	switch {
	case strings.TrimSpace(text) == "":
		err = errors.New("it is empty")
	case err != nil && strings.ContainsAny(text, "“”‘’'"):
		err = fmt.Errorf("%w; jq's strings take straight double quotes", err)
	case readsEnvironment:
		err = errors.New("it cannot read the environment, so every variable of $ENV or env would be null")
	case err == nil && assigns(query):
		err = errors.New("= assigns, and so would match every record; compare with ==")
	}
	if err != nil {
		return nil, failure.Invalid(`--where: %w; write it like '.value.amount > 100 and .key == "a"'`, err)
	}
	return &Where{query: query}, nil
}

// evaluator is one goroutine's run of a Where. Starting gojq costs more than most expressions do, so one run takes
// record after record from the evaluator, as its iterator, and gives one result for each.
type evaluator struct {
	*Where
	// reads is the part of a record that the expression can see.
	reads  *payload.Members
	record map[string]any // jq's own type for JSON

	// isPlain is set if the expression needs neither eachRecord's test nor a context to stop it, which halves gojq's work.
	isPlain bool
	code    *gojq.Code
	results gojq.Iter // nil if no run is under way
	ctx     context.Context
}

// eachRecord has the expression in place of the condition. That cannot use these names, as it compiles without them.
const eachRecord = `_records | label $_decided | (if . then true, break $_decided else empty end), false`

func (w *Where) newEvaluator() (*evaluator, error) {
	e := &evaluator{Where: w, reads: membersRead(w.query), isPlain: onlyCompares(w.query)}
	loop, err := gojq.Parse(eachRecord)
	if err != nil {
		return nil, err
	}
	if e.isPlain {
		loop.Right = w.query
	} else {
		loop.Right.Term.Label.Body.Left.Term.Query.Term.If.Cond = w.query
	}
	records := gojq.WithIterFunction("_records", 0, 0, func(any, []any) gojq.Iter { return e })
	if e.code, err = gojq.Compile(loop, records); err != nil {
		return nil, err
	}
	return e, nil
}

// Next gives gojq the record.
func (e *evaluator) Next() (any, bool) { return e.record, true }

// holds reports whether any result is neither false nor null, as jq's select does.
func (e *evaluator) holds(ctx context.Context, record map[string]any) (bool, error) {
	if err := e.refusal(); err != nil {
		return false, err
	}
	if e.isPlain {
		ctx = context.Background()
	}
	if e.record = record; e.results == nil || e.ctx != ctx {
		e.results, e.ctx = e.code.RunWithContext(ctx, nil), ctx
	}
	result, _ := e.results.Next()
	if err, failed := result.(error); failed {
		e.results = nil // an error ends the run
		return false, err
	}
	return result != nil && result != false, nil
}

// onlyCompares finds comparisons of paths and literals. They end soon, take no memory, and give one result or an error.
func onlyCompares(q *gojq.Query) bool {
	if len(q.FuncDefs)+len(q.Patterns) > 0 {
		return false
	}
	if q.Term == nil {
		plain := []gojq.Operator{
			gojq.OpPipe,
			gojq.OpAnd,
			gojq.OpOr,
			gojq.OpEq,
			gojq.OpNe,
			gojq.OpGt,
			gojq.OpLt,
			gojq.OpGe,
			gojq.OpLe,
		}
		return slices.Contains(plain, q.Op) && onlyCompares(q.Left) && onlyCompares(q.Right)
	}
	for _, suffix := range q.Term.SuffixList {
		if suffix.Index == nil || suffix.Index.Name == "" {
			return false
		}
	}
	switch t := q.Term; t.Type {
	case gojq.TermTypeNull, gojq.TermTypeTrue, gojq.TermTypeFalse, gojq.TermTypeNumber:
		return true
	case gojq.TermTypeIndex:
		return t.Index.Name != ""
	case gojq.TermTypeString:
		return len(t.Str.Queries) == 0
	case gojq.TermTypeQuery:
		return onlyCompares(t.Query)
	}
	return false
}

// watchMemory calls stop if the heap grows past the limit while a worker stays on one record, as gojq has no limit of its own.
func (w *Where) watchMemory(ctx context.Context, workers []worker, stop func()) {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	seen, limits := make([]uint64, len(workers)), make([]uint64, len(workers))
	for ; ctx.Err() == nil; time.Sleep(memoryCheckInterval) {
		metrics.Read(heap)
		used := heap[0].Value.Uint64()
		for i := range workers {
			if step := workers[i].whereSteps.Load(); step != seen[i] || step%2 == 0 {
				seen[i], limits[i] = step, 2*used+maxWhereMemory // garbage alone can double the heap
			} else if used > limits[i] {
				w.overLimit.Store(true)
				stop()
			}
		}
	}
}

// refusal returns an error once the expression has gone over its limit. w may be nil.
func (w *Where) refusal() error {
	if w == nil || !w.overLimit.Load() {
		return nil
	}
	return failure.Invalid("--where needs more than the limit of %s of memory for one record", units.FormatSize(maxWhereMemory))
}

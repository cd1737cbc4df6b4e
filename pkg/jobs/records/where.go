package records

import (
	"context"
	"errors"
	"fmt"
	"runtime/metrics"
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
	code *gojq.Code
	// reads is the part of that object which the expression can see.
	reads *payload.Members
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
	var code *gojq.Code
	if err == nil {
		code, err = gojq.Compile(query)
	}
	switch {
	case strings.TrimSpace(text) == "":
		err = errors.New("it is empty")
	case err != nil && strings.ContainsAny(text, "“”‘’'"):
		err = fmt.Errorf("%w; jq's strings take straight double quotes", err)
	case err == nil && query.Op == gojq.OpAssign:
		err = errors.New("= assigns, and so would match every record; compare with ==")
	}
	if err != nil {
		return nil, failure.Invalid(`--where: %w; write it like '.value.amount > 100 and .key == "a"'`, err)
	}
	return &Where{code: code, reads: membersRead(query)}, nil
}

// holds reports whether any result is neither false nor null, as jq's select does.
func (w *Where) holds(ctx context.Context, object map[string]any) (bool, error) {
	if err := w.refusal(); err != nil {
		return false, err
	}
	for results := w.code.RunWithContext(ctx, object); ; {
		result, more := results.Next()
		if err, failed := result.(error); failed || !more {
			return false, err
		}
		if result != nil && result != false {
			return true, nil
		}
	}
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

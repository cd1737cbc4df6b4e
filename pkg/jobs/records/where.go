package records

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/itchyny/gojq"

	"kdir/pkg/base/failure"
)

// Where is a jq expression, which sees a record as the object that JSON prints.
type Where struct{ code *gojq.Code }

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
	return &Where{code}, nil
}

// holds tells whether any result is neither false nor null, as jq's select does.
func (w *Where) holds(ctx context.Context, line []byte) (bool, error) {
	var object any // jq's own type for JSON
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.UseNumber()
	if err := decoder.Decode(&object); err != nil {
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

package failure

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestJoinSaysEachProblemOnceAndCountsTheRest(t *testing.T) {
	if err := Join(nil, nil); err != nil {
		t.Errorf("no problems gave %v", err)
	}
	errs := []error{Invalid("bad checkpoint"), nil, errors.New("bad checkpoint")}
	for i := range maxListed + 2 {
		errs = append(errs, fmt.Errorf("batch %d", i))
	}
	err := Join(errs...)
	if text := err.Error(); !IsInvalid(err) || strings.Count(text, "checkpoint") != 1 ||
		!strings.HasSuffix(text, "batch 18\nand 3 more") {
		t.Errorf("got %q", text)
	}
}

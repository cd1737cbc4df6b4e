package settings

import (
	"strings"
	"testing"
)

func TestDeepNestingIsRefused(t *testing.T) {
	for _, unit := range []string{"[", "{a=", "a."} {
		_, err := Read(strings.NewReader("a="+strings.Repeat(unit, 1_000_000)), "deep.toml", nil)
		if err == nil || !strings.Contains(err.Error(), "more than 1000 levels") {
			t.Errorf("%q: %v", unit, err)
		}
	}
}

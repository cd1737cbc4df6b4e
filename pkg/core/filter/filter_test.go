package filter

import (
	"slices"
	"strings"
	"testing"

	"kdir/pkg/base/failure"
	"kdir/store"
)

func TestGlob(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{"a.b", "a.b", true}, {"a.b", "aXb", false}, {"a", "ab", false}, {"*", "", true}, {"logs-*", "logs-", true},
		{"*-v2", "a-v2-v2", true}, {"a*a", "a", false}, {"a*b*c", "acbc", true}, {"a*b*c", "acb", false}, {"a?", "ab", false},
	} {
		if got := Glob(c.pattern, c.name); got != c.want {
			t.Errorf("Glob(%q, %q) = %v", c.pattern, c.name, got)
		}
	}
}

func TestApply(t *testing.T) {
	all := []store.TopicPartition{{Topic: "logs-a"}, {Topic: "orders"}, {Topic: "orders", Partition: 1}}
	apply := func(f Filter) ([]store.TopicPartition, error) {
		return Apply(f, all)
	}
	if got, err := apply(Filter{Topics: []string{"orders", "logs-*"}, Partitions: []int32{0}}); err != nil ||
		!slices.Equal(got, all[:2]) {
		t.Errorf("selected %v, %v", got, err)
	}
	for want, f := range map[string]Filter{
		`did you mean "orders"`: {Topics: []string{"logs-a", "Ordres"}},
		"repeat --topic":        {Topics: []string{"orders,logs-a"}},
		"the only wildcard":     {Topics: []string{"payments.+"}},
		"partition 1":           {Topics: []string{"logs-a"}, Partitions: []int32{0, 1}},
	} {
		if _, err := apply(f); !failure.IsInvalid(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gave %v, want %q", f, err, want)
		}
	}
}

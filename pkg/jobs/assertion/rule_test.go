package assertion

import (
	"strings"
	"testing"

	"kdir/pkg/base/failure"
)

func TestRulesOnConfigs(t *testing.T) {
	for _, c := range []struct {
		rule, actual string
		holds        bool
	}{
		{"retention.ms <= 7d", "604800000", true}, {"retention.ms<7 days", "604800000", false},
		{"retention.ms <= 7d", "-1", false}, {"retention.ms >= 7d", "-1", true}, {"retention.ms == -1", "-1", true},
		{"retention.bytes != unlimited", "-5", false}, {"retention.bytes\u00a0≥ 1GiB", "1073741823", false},
		{"cleanup.policy = [delete, compact]", "compact,delete", true}, {"cleanup.policy == delete", "compact,delete", false},
		{"cleanup.policy contains delete", "compact,delete", true}, {"compression.type != 'zstd'", "producer", true},
		{"preallocate == False", "false", true}, {"min.cleanable.dirty.ratio < 0.001", "1.0E-4", true},
		{"flush.messages > 9223372036854775806", "9223372036854775807", true},
	} {
		rule, err := parseRule(c.rule)
		if err != nil {
			t.Fatal(err)
		}
		if got := rule.holds(configAsValue(rule.fact.name, c.actual)); got != c.holds {
			t.Errorf("%s is %v of %s", c.rule, got, c.actual)
		}
	}
}

func TestBadRulesNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"size": "not a rule", "size => 1": "not a rule", "sise < 1GB": "did you mean size?", "retention.days < 7": "unknown fact",
		"ssl.key.password == x": "unknown fact", "size < 10G": "ambiguous", "oldest_age < 7": "no unit", "free > 20": "ambiguous",
		"records > many": "is a number", "min.insync.replicas == two": "is a number", "cleanup.policy > 1": "not a number",
		"size contains 1": "not a list", "records > 1e999999999": "is a number", "dirty_ratio < 0,5": "is a number",
		"cleanup.policy != compat": "compact and delete", "cleanup.policy != compact and size < 1": "compact and delete",
		"compression.type != zstandard": "zstd", "preallocate != ture": "true",
	} {
		if _, err := parseRule(text); !failure.IsInvalid(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"size < 10GB", "free>5%", "records >= 1,000", "cleanup.policy contains compact", "retention.ms == -1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rule, err := parseRule(text)
		if err != nil {
			return
		}
		if wantEqual := rule.operator != "<" && rule.operator != ">" &&
			rule.operator != "!="; rule.holds(rule.want) != wantEqual {
			t.Errorf("%q fails on its own value", text)
		}
	})
}

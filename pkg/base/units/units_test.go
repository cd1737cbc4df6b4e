package units

import (
	"math"
	"strings"
	"testing"
	"time"

	"kdir/pkg/base/failure"
)

func accepts[T comparable](t *testing.T, parse func(string) (T, error), cases map[string]T) {
	t.Helper()
	for text, want := range cases {
		if got, err := parse(text); got != want || err != nil {
			t.Errorf("%q = %v, %v; want %v", text, got, err, want)
		}
	}
}

func refuses[T any](t *testing.T, parse func(string) (T, error), causes map[string]string) {
	t.Helper()
	for text, cause := range causes {
		if got, err := parse(text); !failure.IsInvalid(err) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.30q = %v, %v; want an error that says %q", text, got, err, cause)
		}
	}
}

func TestParseSize(t *testing.T) {
	accepts(t, ParseSize, map[string]int64{
		"0": 0, "4096": 4096, "010": 10, "1_000": 1000, "10GB": 1e10, "10\u00a0gb\t": 1e10, "10GiB": 10 << 30, "2Gi": 2 << 30,
		"2.31TB": 2_310_000_000_000, ".5kB": 500, "1.1KiB": 1126, "1 byte": 1, "2.0 Bytes": 2, "08kB": 8000,
		"9.007199254740993PB": 1<<53 + 1, "1_0.5MB": 10_500_000, "9223372036854775807": math.MaxInt64,
	})
	refuses(t, ParseSize, map[string]string{
		"": "not a size", "GB": "not a size", "1e9": "not a size", "-1": "negative", "10G": "ambiguous", "1,5GB": "ambiguous",
		"1.5": "whole number", "3 parsecs": "unknown unit", "8EiB": "too large", "9223372036854775808": "too large",
		strings.Repeat("9", 1e5): "too long",
	})
}

func TestParseDuration(t *testing.T) {
	accepts(t, ParseDuration, map[string]time.Duration{
		"0": 0, "7d": 168 * time.Hour, "36H": 36 * time.Hour, "1d 12h": 36 * time.Hour, "1.5 days": 36 * time.Hour,
		"2w": 336 * time.Hour, "5m30s": 330 * time.Second, "250ms": 250 * time.Millisecond,
	})
	refuses(t, ParseDuration, map[string]string{
		"": "not a duration", "7": "no unit", "1_000": "no unit", "1h30": "not a duration", "-1d": "negative", "1M": "ambiguous",
		"3months": "ambiguous", "0.5ms": "whole number", "300y": "too long", "1us": "unknown unit",
	})
	accepts(t, ParseMillis, map[string]int64{"86400000": day, "300y": 300 * year, "9223372036854775807": math.MaxInt64})
	refuses(t, ParseMillis, map[string]string{"9223372036854775807ms1ms": "too long"})
}

func TestParseSpace(t *testing.T) {
	accepts(t, ParseSpace, map[string]Space{"20%": {Percent: 20}, "2.5 %": {Percent: 2.5}, "50GB": {Bytes: 5e10}, "0": {}})
	refuses(t, ParseSpace, map[string]string{"20": "ambiguous", "0.1": "ambiguous", "101%": "whole volume", "-5%": "negative"})
	if got := (Space{Percent: 100}).Of(math.MaxInt64); got != math.MaxInt64 {
		t.Errorf("all of the largest volume is %d", got)
	}
	if got := (Space{Percent: 0.7}).Of(1000); got != 7 {
		t.Errorf("0.7%% of 1000 is %d", got)
	}
}

func TestParseTime(t *testing.T) {
	nine := time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC)
	accepts(t, ParseTime, map[string]time.Time{
		"2026-01-31T09:00:00Z":      nine,
		"2026-01-31t10:00:00+01:00": nine,
		"2026-01-31 09:00":          nine,
		"2026-01-31 04:00:00 -0500": nine,
		"2026-01-31T09:00:00.000":   nine,
		"2026-01-31 09:00:00 UTC":   nine,
		"1769850000000":             nine,
		"2026-01-31":                nine.Add(-9 * time.Hour),
	})
	refuses(
		t,
		ParseTime,
		map[string]string{
			"1769850000": "milliseconds",
			"20260131":   "milliseconds",
			"01/02/2026": "not a time",
			"2026-02-30": "not a time",
		},
	)
}

func TestFormat(t *testing.T) {
	for _, c := range [][2]string{
		{FormatSize(0), "0 B"}, {FormatSize(10), "10 B"}, {FormatSize(1e15), "1 PB"}, {FormatSize(-1500), "-1.5 kB"},
		{FormatSize(999), "999 B"}, {FormatSize(999_499), "999 kB"}, {FormatSize(999_500), "1 MB"}, {FormatSize(3e10), "30 GB"},
		{FormatSize(2_310_000_000_000), "2.31 TB"}, {FormatSize(math.MinInt64), "-9.22 EB"},
		{FormatMillis(0), "0s"}, {FormatMillis(36 * hour), "1d12h"}, {FormatMillis(day + minute), "1d"}, {FormatMillis(-1500), "-1s500ms"},
		{FormatMillis(math.MinInt64), "-292471208y247d"}, {FormatPercent(0.1), "10%"}, {FormatTimestamp(-1), "-"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"1.5GiB", "1d12h", "20%", "9_9", ".5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		size, _ := ParseSize(text)
		duration, _ := ParseDuration(text)
		space, _ := ParseSpace(text)
		if size < 0 || duration < 0 || space.Of(math.MaxInt64) < 0 {
			t.Errorf("%q wrapped: %d, %d, %v", text, size, duration, space)
		}
	})
}

package units

import (
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"kdir/pkg/base/lazy"
)

// Lengths in milliseconds, Kafka's unit of time.
const (
	second = 1000
	minute = 60 * second
	hour   = 60 * minute
	day    = 24 * hour
	year   = 365 * day
)

var durationTerm = lazy.Regexp(`^` + number + ` ?([A-Za-z]+) ?`)

var durationUnits = map[string]int64{
	"ms": 1, "millisecond": 1, "milliseconds": 1,
	"s": second, "sec": second, "secs": second, "second": second, "seconds": second,
	"m": minute, "min": minute, "mins": minute, "minute": minute, "minutes": minute,
	"h": hour, "hr": hour, "hrs": hour, "hour": hour, "hours": hour,
	"d": day, "day": day, "days": day,
	"w": 7 * day, "week": 7 * day, "weeks": 7 * day,
	"y": year, "year": year, "years": year,
}

// ParseDuration reads 90s, 36h, 7d or 1d12h. A year is 365 days. A number
// other than 0 needs a unit.
func ParseDuration(text string) (time.Duration, error) {
	typed := tidy(text)
	if strings.Trim(typed, "0123456789_") == "" && strings.Trim(typed, "0_") != "" {
		return 0, invalid("duration %q has no unit: write %sms, %[2]ss, %[2]sm, %[2]sh or %[2]sd", text, typed)
	}
	millis, err := ParseMillis(text)
	if err != nil {
		return 0, err
	}
	if millis > math.MaxInt64/int64(time.Millisecond) {
		return 0, invalid("duration %q is too long: the limit is 292 years", text)
	}
	return time.Duration(millis) * time.Millisecond, nil
}

// ParseMillis is ParseDuration for Kafka's .ms settings: a bare number is
// milliseconds, and the whole range of an int64 above -1 is allowed.
func ParseMillis(text string) (int64, error) {
	rest := tidy(text)
	if rest == "" || len(rest) > maxTyped {
		return 0, malformed(text, "duration", "90s, 36h or 7d")
	}
	if strings.Trim(rest, "0123456789_") == "" {
		rest += "ms"
	}
	total := new(big.Rat)
	for rest != "" {
		term := durationTerm().FindStringSubmatch(rest)
		if term == nil {
			return 0, malformed(text, "duration", "90s, 36h or 7d")
		}
		unit := strings.ToLower(term[2])
		if term[2] == "M" || strings.HasPrefix(unit, "mo") {
			return 0, invalid("duration %q is ambiguous: write minutes as 5m, and months in days, as 30d", text)
		}
		scale, known := durationUnits[unit]
		if !known {
			return 0, invalid("duration %q has an unknown unit: use ms, s, m, h, d, w or y", text)
		}
		total.Add(total, scaled(term[1], scale))
		rest = rest[len(term[0]):]
	}
	if !total.IsInt() {
		return 0, invalid("duration %q is not a whole number of milliseconds", text)
	}
	millis, fits := floor(total)
	if !fits {
		return 0, invalid("duration %q is too long: the limit is %d ms", text, int64(math.MaxInt64))
	}
	return millis, nil
}

// FormatDuration prints a duration in its two largest units: 7d, 1d12h, 5m30s.
func FormatDuration(d time.Duration) string {
	return FormatMillis(d.Milliseconds())
}

// FormatMillis is FormatDuration for milliseconds, which reach beyond a time.Duration.
func FormatMillis(millis int64) string {
	if millis < 0 {
		return "-" + FormatMillis(-max(millis, -math.MaxInt64))
	}
	steps := [...]struct {
		size int64
		name string
	}{{year, "y"}, {day, "d"}, {hour, "h"}, {minute, "m"}, {second, "s"}, {1, "ms"}}
	for i, step := range steps {
		if millis < step.size {
			continue
		}
		text := strconv.FormatInt(millis/step.size, 10) + step.name
		if rest := millis % step.size; rest > 0 && rest >= steps[i+1].size {
			text += strconv.FormatInt(rest/steps[i+1].size, 10) + steps[i+1].name
		}
		return text
	}
	return "0s"
}

// FormatAge prints milliseconds in one unit, rounded down, for a narrow column: 45s, 90m, 36h, 12d.
func FormatAge(millis int64) string {
	for _, step := range [...]struct {
		size int64
		name string
	}{{year, "y"}, {day, "d"}, {hour, "h"}, {minute, "m"}} {
		if millis >= 2*step.size {
			return strconv.FormatInt(millis/step.size, 10) + step.name
		}
	}
	return strconv.FormatInt(millis/second, 10) + "s"
}

// FormatRoughly rounds milliseconds down to what people care about: hours of days, or minutes of hours.
func FormatRoughly(millis int64) string {
	for _, step := range [][2]int64{{100 * day, day}, {day, hour}, {hour, minute}, {second, second}} {
		if millis >= step[0] {
			return FormatMillis(millis - millis%step[1])
		}
	}
	return FormatMillis(millis)
}

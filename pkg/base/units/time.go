package units

import (
	"strconv"
	"strings"
	"time"
)

// Numbers outside this range (1973 to 5138) are more likely seconds or microseconds.
const minUnixMillis, maxUnixMillis = 1e11, 1e14

var timeLayouts = []string{
	time.RFC3339,
	"2006-01-02T15:04:05Z0700",
	"2006-01-02T15:04:05Z07",
	"2006-01-02T15:04Z07:00",
	"2006-01-02T15:04:05",
	"2006-01-02T15:04",
	time.DateOnly,
}

// ParseTime reads RFC 3339, the same without seconds, zone or time of day, or
// Unix milliseconds. A time without a zone is UTC, as is every time kdir prints.
func ParseTime(text string) (time.Time, error) {
	typed := strings.ToUpper(tidy(text))
	if millis, err := strconv.ParseInt(typed, 10, 64); err == nil {
		if millis != 0 && (millis < minUnixMillis || millis >= maxUnixMillis) {
			return time.Time{}, invalid(
				"time %q does not look like Unix milliseconds: write 13 digits, or a date such as 2026-01-31T09:00:00Z",
				text,
			)
		}
		return time.UnixMilli(millis).UTC(), nil
	}
	typed = strings.TrimSuffix(typed, " UTC")
	typed = strings.Replace(strings.Replace(typed, " ", "T", 1), " ", "", 1)
	for _, layout := range timeLayouts {
		if parsed, err := time.Parse(layout, typed); err == nil {
			return parsed.UTC(), nil
		}
	}
	return time.Time{}, invalid("%.100q is not a time: write it like 2026-01-31T09:00:00Z or 2026-01-31", text)
}

// FormatTime prints a time in UTC to the second, in a form that ParseTime reads.
func FormatTime(t time.Time) string {
	return t.UTC().Format(time.RFC3339)
}

// FormatTimestamp prints a Kafka timestamp, or "-" for a negative one, which means none.
func FormatTimestamp(unixMillis int64) string {
	if unixMillis < 0 {
		return "-"
	}
	return FormatTime(time.UnixMilli(unixMillis))
}

package dropin

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/units"
	"kdir/pkg/core/config"
)

// kdir takes a value with a unit, which Kafka's tools refuse. Under their names nothing asks
// before a change, so each such value is spelt out first, and an ambiguous one is refused.

func reading(typed, meaning string) string {
	return fmt.Sprintf("Kafka's own tool would refuse %s; kdir takes it as %s.", typed, meaning)
}

// readingsOf explains the configs and quotas that are written with a unit. It skips those that cannot be read at all.
func readingsOf(typed map[string]string) (readings []string) {
	for _, key := range slices.Sorted(maps.Keys(typed)) {
		value := strings.TrimSpace(typed[key])
		if _, err := strconv.ParseFloat(value, 64); err == nil && !strings.ContainsAny(value, "._eE") {
			continue
		}
		if meaning := meaningOf(key, value); meaning != "" {
			readings = append(readings, reading(key+"="+value, meaning))
		}
	}
	return readings
}

func meaningOf(key, value string) string {
	if strings.HasSuffix(key, "_byte_rate") {
		_, notPlain := strconv.ParseFloat(value, 64)
		if size, err := units.ParseSize(strings.TrimSuffix(value, "/s")); err == nil && notPlain != nil {
			return fmt.Sprintf("%d bytes a second", size)
		}
	}
	plain, err := config.Normalize(key, value)
	switch {
	case err != nil || plain == value || config.IsList(key):
		return ""
	case strings.HasSuffix(key, ".ms"):
		return plain + " milliseconds"
	}
	return plain + " bytes"
}

// refuseMonths refuses a time in m alone, which is minutes to kdir and months to many people.
func refuseMonths(typed map[string]string) error {
	inM := regexp.MustCompile(`^([\d._,]+) ?m$`)
	for _, key := range slices.Sorted(maps.Keys(typed)) {
		if match := inM.FindStringSubmatch(strings.TrimSpace(typed[key])); match != nil && strings.HasSuffix(key, ".ms") &&
			config.IsKnown(key) {
			return failure.Invalid(
				"%s=%s is ambiguous, and Kafka refuses it: write milliseconds, minutes as %smin, or months in days, as 30d",
				key,
				match[0],
				match[1],
			)
		}
	}
	return nil
}

// refuseBrackets refuses a list in brackets. Kafka's tools take those off only in --add-config.
func refuseBrackets(typed map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(typed)) {
		if config.IsList(key) && strings.HasPrefix(strings.TrimSpace(typed[key]), "[") {
			return failure.Invalid("%s: write the list without brackets here, as in a,b", key)
		}
	}
	return nil
}

package units

import (
	"math/big"
	"strconv"
	"strings"

	"kdir/pkg/base/lazy"
)

var percentPattern = lazy.Regexp(`^` + number + ` ?%$`)

// Space is an amount of a volume: a percentage of it, or a number of bytes.
// At most one field is set.
type Space struct {
	Percent float64
	Bytes   int64
}

// ParseSpace reads 20% or 50GB. A bare number other than 0 could be either, and is refused.
func ParseSpace(text string) (Space, error) {
	typed := tidy(text)
	if strings.HasSuffix(typed, "%") {
		percent, err := ParsePercent(text)
		if err == nil && percent > 100 {
			return Space{}, invalid("%q is more than the whole volume: use at most 100%%", text)
		}
		return Space{Percent: percent}, err
	}
	if bare, err := strconv.ParseFloat(typed, 64); err == nil && bare > 0 {
		return Space{}, invalid("%q is ambiguous: write a percentage such as 20%% or a size such as 50GB", text)
	}
	bytes, err := ParseSize(text)
	return Space{Bytes: bytes}, err
}

// ParsePercent reads 12.5% as 12.5. The sign is required, since 0.1 could mean a tenth.
func ParsePercent(text string) (float64, error) {
	match := percentPattern().FindStringSubmatch(tidy(text))
	if match == nil || len(text) > maxTyped {
		return 0, malformed(text, "percentage", "10% or 2.5%")
	}
	percent, _ := scaled(match[1], 1).Float64()
	return percent, nil
}

// Of returns the amount in bytes on a volume of the given size.
func (s Space) Of(totalBytes int64) int64 {
	if s.Percent == 0 {
		return s.Bytes
	}
	share := scaled(strconv.FormatFloat(s.Percent, 'f', -1, 64), totalBytes)
	bytes, _ := floor(share.Quo(share, big.NewRat(100, 1)))
	return bytes
}

// String prints the amount for people.
func (s Space) String() string {
	if s.Percent == 0 {
		return FormatSize(s.Bytes)
	}
	return strconv.FormatFloat(s.Percent, 'f', -1, 64) + "%"
}

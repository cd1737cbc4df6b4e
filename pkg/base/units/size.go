// Package units reads sizes, durations and times as people type them, and
// prints them as people read them. A value that is ambiguous or does not fit
// is an error, never a guess.
package units

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"kdir/pkg/base/lazy"
)

// number is a decimal without a sign; underscores may group its digits.
const number = `(\d+(?:_\d+)*(?:\.\d+)?|\.\d+)`

// maxTyped is far more than any real value needs, and keeps exact arithmetic cheap.
const maxTyped = 100

var sizePattern = lazy.Regexp(`^` + number + ` ?([A-Za-z]*)$`)

// ParseSize reads a count of bytes: 4096, 10GB (10^10) or 1.5GiB. It refuses
// negative sizes, so a caller for whom -1 means unlimited looks for that first.
func ParseSize(text string) (int64, error) {
	typed := tidy(text)
	match := sizePattern().FindStringSubmatch(typed)
	if match == nil || len(typed) > maxTyped {
		return 0, malformed(text, "size", "4096, 500MB or 10GiB")
	}
	amount, unit := strings.ReplaceAll(match[1], "_", ""), strings.ToLower(match[2])
	if unit == "b" || unit == "byte" || unit == "bytes" {
		unit = ""
	}
	_, decimals, _ := strings.Cut(amount, ".")
	switch bytes, err := humanize.ParseBigBytes(amount + unit); {
	case err != nil:
		return 0, invalid("size %q has an unknown unit: use B, kB, MB, GB, TB or KiB, MiB, GiB, TiB", text)
	case len(unit) == 1:
		return 0, invalid("size %q is ambiguous: write %sB for powers of 1000 or %[2]siB for powers of 1024", text,
			amount+strings.ToUpper(unit))
	case unit == "" && strings.Trim(decimals, "0") != "":
		return 0, invalid("size %q is not a whole number of bytes: add a unit, as in %sGB", text, amount)
	case !bytes.IsInt64():
		return 0, invalid("size %q is too large: the limit is just under 8EiB", text)
	default:
		return bytes.Int64(), nil
	}
}

// FormatSize prints bytes in powers of 1000, to three digits: 512 B, 2.31 TB, 30 GB.
func FormatSize(bytes int64) string {
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", float64(bytes)), 64) // first, or 999,500 would be 1000 kB
	return humanize.SI(rounded, "B")
}

// FormatCount prints a count with its thousands grouped: 1,234,567.
func FormatCount[N ~int | ~int32 | ~int64](n N) string {
	return humanize.Comma(int64(n))
}

// FormatPercent prints a fraction of one as a percentage: 0.125 is 12.5%.
func FormatPercent(fraction float64) string {
	return strings.TrimSuffix(fmt.Sprintf("%.1f", fraction*100), ".0") + "%"
}

// tidy trims text and makes each run of blanks, no-break spaces too, one space.
func tidy(text string) string {
	return strings.Join(strings.Fields(text), " ")
}

// scaled multiplies a string that matched number by scale, exactly.
func scaled(amount string, scale int64) *big.Rat {
	value, _ := new(big.Rat).SetString(strings.ReplaceAll(amount, "_", ""))
	return value.Mul(value, new(big.Rat).SetInt64(scale))
}

func floor(value *big.Rat) (whole int64, fits bool) {
	quotient := new(big.Int).Quo(value.Num(), value.Denom())
	return quotient.Int64(), quotient.IsInt64()
}

func malformed(text, kind, examples string) error {
	switch {
	case len(text) > maxTyped:
		return invalid("%.20q... is too long for a %s: write it like %s", text, kind, examples)
	case strings.HasPrefix(tidy(text), "-"):
		return invalid("%s %q is negative: write it like %s", kind, text, examples)
	case strings.Contains(text, ","):
		return invalid("%s %q is ambiguous: leave out thousands separators, and use a point for decimals", kind, text)
	}
	return invalid("%q is not a %s: write it like %s", text, kind, examples)
}

type inputError struct{ error }

func (inputError) InvalidInput() {}

func invalid(format string, args ...any) error { return inputError{fmt.Errorf(format, args...)} }

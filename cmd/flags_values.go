package cmd

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
)

// standardStream as a file's name means standard input or output.
const standardStream = "-"

// parsedFlag is a flag that a function reads. Its default is what the target holds.
type parsedFlag[T comparable] struct {
	target *T
	kind   string
	parse  func(string) (T, error)
	format func(T) string
}

func (f parsedFlag[T]) Type() string { return f.kind }

func (f parsedFlag[T]) String() string {
	if *f.target == *new(T) {
		return ""
	}
	return f.format(*f.target)
}

func (f parsedFlag[T]) Set(text string) (err error) {
	*f.target, err = f.parse(text)
	return err
}

func sizeFlag(target *int64) pflag.Value {
	return parsedFlag[int64]{target, "SIZE", units.ParseSize, formatDefaultSize}
}

// limitFlag is a sizeFlag that cannot be zero.
func limitFlag(target *int64) pflag.Value {
	return parsedFlag[int64]{target, "SIZE", parseLimit, formatDefaultSize}
}

func parseLimit(text string) (int64, error) {
	size, err := units.ParseSize(text)
	if err == nil && size == 0 {
		err = fmt.Errorf("%q allows nothing: give a size above 0", text)
	}
	return size, err
}

// rateFlag is a limit a second, with or without /s.
func rateFlag(target *int64) pflag.Value {
	return parsedFlag[int64]{target, "SIZE", func(text string) (int64, error) {
		size, perSecond := strings.CutSuffix(strings.TrimSpace(text), "/s")
		if perSecond && bitsASecond.MatchString(size) {
			return 0, errBitsASecond(text)
		}
		return parseLimit(size)
	}, formatDefaultSize}
}

var bitsASecond = regexp.MustCompile(`[kKMGT]i?b$|bps$|bits?$`)

func errBitsASecond(text string) error {
	return fmt.Errorf("%.80q looks like bits a second: divide it by 8 and write bytes, as 125MB/s", text)
}

func formatDefaultSize(bytes int64) string {
	if bytes < 0 { // no limit
		return ""
	}
	if bytes%(1<<20) == 0 {
		return strings.NewReplacer(".0 ", "", " ", "").Replace(humanize.IBytes(uint64(bytes)))
	}
	return strings.ReplaceAll(units.FormatSize(bytes), " ", "")
}

// countFlag takes a count of things that Kafka numbers in 32 bits, from 1 up.
func countFlag(target *int64) pflag.Value {
	return parsedFlag[int64]{target, "N", func(text string) (int64, error) {
		n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
		if err != nil || n < 1 {
			return 0, fmt.Errorf("%q is not a whole number from 1 to %d", text, math.MaxInt32)
		}
		return n, nil
	}, ui.Int[int64]}
}

func durationFlag(target *time.Duration) pflag.Value {
	return parsedFlag[time.Duration]{target, "DURATION", units.ParseDuration, units.FormatDuration}
}

func timeFlag(target *time.Time) pflag.Value {
	return parsedFlag[time.Time]{target, "TIME", units.ParseTime, units.FormatTime}
}

// spaceFlag takes a percentage of a volume, or a size.
func spaceFlag(target *units.Space) pflag.Value {
	return parsedFlag[units.Space]{target, "SPACE", units.ParseSpace, units.Space.String}
}

// choice is a flag that takes one of a few words, which completion offers.
type choice struct {
	pflag.Value
	words []string
}

func choiceFlag[T ~string](target *T, choices ...T) pflag.Value {
	words := make([]string, len(choices))
	for i, word := range choices {
		words[i] = string(word)
	}
	parse := func(text string) (T, error) {
		at := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, text) })
		if at < 0 {
			return "", fmt.Errorf("%q is not one of %s", text, strings.Join(words, ", "))
		}
		return choices[at], nil
	}
	return choice{parsedFlag[T]{target, "WORD", parse, func(word T) string { return string(word) }}, words}
}

// partitionsFlag collects partition numbers, repeated or separated by commas.
type partitionsFlag struct{ target *[]int32 }

func (f partitionsFlag) Type() string   { return "N" }
func (f partitionsFlag) String() string { return strings.Join(f.GetSlice(), ",") }

func (f partitionsFlag) GetSlice() []string {
	texts := make([]string, len(*f.target))
	for i, partition := range *f.target {
		texts[i] = ui.Int(partition)
	}
	return texts
}

func (f partitionsFlag) Set(text string) error {
	for piece := range strings.SplitSeq(text, ",") {
		partition, err := strconv.ParseInt(strings.TrimSpace(piece), 10, 32)
		if err != nil || partition < 0 {
			return fmt.Errorf("%q is not a partition: they are numbered from 0", piece)
		}
		*f.target = append(*f.target, int32(partition))
	}
	return nil
}

// wholeNumberFlag reads decimal only: offsets get pasted from file names, leading zeros and all.
func wholeNumberFlag[N ~int32 | ~int64](target *N, least N) pflag.Value {
	return parsedFlag[N]{target, "N", func(text string) (N, error) {
		n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		if err != nil || int64(N(n)) != n || N(n) < least {
			return 0, fmt.Errorf("%q is not a whole number from %d up", text, least)
		}
		return N(n), nil
	}, ui.Int[N]}
}

// intervalFlag is a durationFlag that cannot be zero.
func intervalFlag(target *time.Duration) pflag.Value {
	return parsedFlag[time.Duration]{target, "DURATION", func(text string) (time.Duration, error) {
		interval, err := units.ParseDuration(text)
		if err == nil && interval == 0 {
			err = fmt.Errorf("%q is no time at all: give a duration such as 5s", text)
		}
		return interval, err
	}, units.FormatDuration}
}

// onceFlag is text that a user may expect to add up, so a second value must not replace the first unseen.
type onceFlag struct{ text *string }

func (onceFlag) Type() string     { return "string" }
func (f onceFlag) String() string { return *f.text }

func (f onceFlag) Set(text string) error {
	if *f.text != "" && *f.text != text {
		return fmt.Errorf("it takes one value, but got %q and %q", *f.text, text)
	}
	*f.text = text
	return nil
}

// moment is a time, or a duration before now, which is known only once all flags are read.
type moment struct {
	at  time.Time
	ago *time.Duration
}

func (m moment) resolve(now time.Time) time.Time {
	if m.ago != nil {
		return now.Add(-*m.ago)
	}
	return m.at
}

// momentFlag takes a time, or 1h, -1h or "1h ago".
func momentFlag(target *moment) pflag.Value {
	return parsedFlag[moment]{target, "TIME", func(text string) (moment, error) {
		at, err := units.ParseTime(text)
		span := strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(text), "-"), "ago")
		if err == nil || strings.ContainsAny(span, "-:/") || strings.Trim(span, "0123456789") == "" {
			return moment{at: at}, err
		}
		ago, err := units.ParseDuration(span)
		if err != nil {
			err = fmt.Errorf("%w; or give a time such as 2026-01-31T09:00:00Z", err)
		}
		return moment{ago: &ago}, err
	}, func(m moment) string { return units.FormatTime(m.at) }}
}

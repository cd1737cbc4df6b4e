// Package freespace holds the two levels of free space that kdir watches: under
// the first it warns, and under the second it refuses to add records.
package freespace

import (
	"fmt"
	"strconv"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/store"
)

// The keys in server.properties. They are kdir's own; Apache Kafka ignores them.
const (
	warnKey = "log.dirs.free.space.warning.threshold"
	stopKey = "log.dirs.free.space.threshold"
)

// Status says which level a volume is under.
type Status string

// The statuses.
const (
	OK   Status = "ok"
	Warn Status = "warn"
	Stop Status = "stop"
)

// Style returns the colour for a row about a volume in this status.
func (s Status) Style() ui.Style {
	return map[Status]ui.Style{Warn: ui.Caution, Stop: ui.Bad}[s]
}

// Level is an amount that should stay free.
type Level struct {
	units.Space
	Source string // the flag or key that set it; empty for the default
}

func (l Level) String() string {
	if l.Source == "" {
		return l.Space.String()
	}
	return fmt.Sprintf("%s (%s)", l.Space, l.Source)
}

// Levels are both levels.
type Levels struct {
	Warn, Stop Level
}

// Defaults returns 10% and 5%.
func Defaults() Levels {
	return Levels{Level{Space: units.Space{Percent: 10}}, Level{Space: units.Space{Percent: 5}}}
}

// With returns the levels with those still at their default taken from
// server.properties, which may be nil.
func (l Levels) With(server *store.ServerProperties) (Levels, error) {
	if server == nil {
		return l, nil
	}
	for key, level := range map[string]*Level{warnKey: &l.Warn, stopKey: &l.Stop} {
		text := strings.TrimSpace(server.Values[key])
		if text == "" || level.Source != "" {
			continue
		}
		space, err := parseProperty(text)
		if err != nil {
			return l, failure.Invalid("%s: %s: %w", server.Place(key), key, err)
		}
		*level = Level{space, key}
	}
	return l, nil
}

// parseProperty also takes the bare numbers that Kafka's own keys lead people
// to write, where only one reading makes sense: a ratio, a percentage or bytes.
func parseProperty(text string) (units.Space, error) {
	switch bare, err := strconv.ParseFloat(text, 64); {
	case err != nil:
	case 0 < bare && bare < 0.5:
		return units.ParseSpace(strconv.FormatFloat(bare*100, 'f', 6, 64) + "%")
	case 1 < bare && bare <= 100:
		return units.ParseSpace(text + "%")
	case bare >= 1e6:
		bytes, err := units.ParseSize(text)
		return units.Space{Bytes: bytes}, err
	}
	return units.ParseSpace(text)
}

// Bytes returns both levels on a volume of the given size. A default level is adjusted so that the stop level is never above the warning level.
func (l Levels) Bytes(total int64) (warn, stop int64) {
	warn, stop = l.Warn.Of(total), l.Stop.Of(total)
	if l.Stop.Source == "" {
		return warn, min(warn, stop)
	}
	return max(warn, stop), stop
}

// Status returns the level that a volume's free space is under, or OK.
func (l Levels) Status(total, free int64) Status {
	switch warn, stop := l.Bytes(total); {
	case free < stop:
		return Stop
	case free < warn:
		return Warn
	}
	return OK
}

// Explain returns a sentence about a volume that is under a level, or "".
func (l Levels) Explain(path string, total, free int64) string {
	name, level := "warning", l.Warn
	switch status := l.Status(total, free); {
	case status == OK:
		return ""
	case status == Stop && free < l.Stop.Of(total):
		name, level = "stop", l.Stop
	}
	return fmt.Sprintf("%s has %s free (%s), under the %s level of %s", path, units.FormatSize(free), Share(free, total),
		name, level)
}

// Admit refuses to add bytes to a dir if its volume is, or would then be, under the stop level.
func (l Levels) Admit(dir *store.Dir, bytes int64) error {
	space, err := dir.Space()
	if err != nil {
		return err
	}
	const next = "free some space, or lower --free-space-stop"
	switch {
	case l.Status(space.Total, space.Free) == Stop:
		return fmt.Errorf("%s; %s", l.Explain(dir.Path, space.Total, space.Free), next)
	case l.Status(space.Total, space.Free-bytes) == Stop:
		return fmt.Errorf("%s has %s free, and %s more would take it under the stop level of %s; %s",
			dir.Path, units.FormatSize(space.Free), units.FormatSize(bytes), l.Stop, next)
	}
	return nil
}

// Share prints free space as a percentage of its volume, rounded down so that
// an amount just under a level never reads as that level.
func Share(free, total int64) string {
	if total <= 0 {
		return "-"
	}
	return units.FormatPercent(float64(int64(float64(free)/float64(total)*1000)) / 1000)
}

package cmd

import (
	"github.com/spf13/pflag"

	"kdir/pkg/base/units"
	"kdir/pkg/core/freespace"
)

// addFreeSpaceFlags returns the levels as the flags will leave them. Call With
// on them to add what server.properties says.
func addFreeSpaceFlags(flags *pflag.FlagSet) *freespace.Levels {
	levels := freespace.Defaults()
	add := func(name string, level *freespace.Level, usage string) {
		parse := func(text string) (freespace.Level, error) {
			space, err := units.ParseSpace(text)
			return freespace.Level{Space: space, Source: "--" + name}, err
		}
		flags.Var(parsedFlag[freespace.Level]{level, "SPACE", parse, freespace.Level.String}, name, usage)
		share(flags, name)
	}
	add("free-space-warn", &levels.Warn, "warn under this much free space; beats log.dirs.free.space.warning.threshold")
	add("free-space-stop", &levels.Stop, "add no records under this much free space; beats log.dirs.free.space.threshold")
	return &levels
}

package cmd

import (
	"cmp"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"kdir/pkg/core/removal"
	"kdir/pkg/core/settings"
)

// The first settings file gives the defaults, the contexts and the policies. From
// the others only what protects records counts, so that no file can hide a guard.

var guardFlags = []string{"keep-unread", "backup-dir", "delete-delay", "dry-run", "audit-log"}

// loadSettings returns each file as one source, with its context in place.
func (r resolver) loadSettings() (sources []flagSource, err error) {
	files, err := settings.LoadAll(r.settingsPath, r.getenv, settingsKeys())
	if err != nil {
		return nil, err
	}
	if len(files) > 0 {
		r.settings = files[0]
	}
	for i, file := range files {
		name := r.contextName
		if names, _ := file.Contexts(); i > 0 && !slices.Contains(names, name) {
			name = "" // the file's own choice
		}
		context, err := file.Context(name)
		if err := cmp.Or(checkFile(file), err); err != nil {
			return nil, err
		}
		values := settings.Flags{}
		maps.Copy(values, file.Defaults())
		maps.Copy(values, context)
		path, _ := filepath.Abs(file.Path) // it fails only without a working directory
		sources = append(sources, fileSource(r.flags, file.Path, values))
		r.ui.SettingsFiles = append(r.ui.SettingsFiles, cmp.Or(path, file.Path))
	}
	return sources, nil
}

// settingsKeys names the flags that kdir.toml may set.
func settingsKeys() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(sharedFlags)),
		func(name string) bool { return sharedFlags[name]&choosesSettings != 0 })
}

func fileSource(flags *pflag.FlagSet, path string, from settings.Flags) flagSource {
	s := flagSource{settings.Flags{}, func(flag string) string { return path + ": " + flag }}
	for _, flag := range flagsWith(flags, isShared) {
		for _, value := range from[flag.Name] {
			if has(flag, isPath) && !filepath.IsAbs(value) && !urlStart.MatchString(value) {
				value = filepath.Join(filepath.Dir(path), value)
			}
			s.values[flag.Name] = append(s.values[flag.Name], value)
		}
	}
	return s
}

// fillGuards gives each guard its strictest value in any file. Of equals, the first counts.
func fillGuards(flags *pflag.FlagSet, files []flagSource) error {
	for _, name := range guardFlags {
		if flag := flags.Lookup(name); flag != nil && len(files) > 0 {
			strictest := slices.MaxFunc(files,
				func(a, b flagSource) int { return cmp.Compare(a.strictness(flag), b.strictness(flag)) })
			if err := strictest.fill([]*pflag.Flag{flag}); err != nil {
				return err
			}
		}
	}
	return nil
}

// strictness ranks a source's value of a guard. One that cannot be read ranks highest, so that it is reported.
func (s flagSource) strictness(flag *pflag.Flag) int64 {
	text := strings.Join(s.values[flag.Name], ",")
	var on bool
	var delay time.Duration
	var err error
	switch _, isDelay := flag.Value.(deleteDelayFlag); {
	case text == "":
		return -1
	case isDelay:
		var options removal.Options
		err = deleteDelayFlag{&options}.Set(text)
		on, delay = options.DelayUnlink, cmp.Or(options.Delay, time.Minute) // the default of file.delete.delay.ms
	case flag.Value.Type() == "bool":
		on, err = strconv.ParseBool(text)
	default:
		on = true
	}
	switch {
	case err != nil:
		return math.MaxInt64
	case on:
		return 1 + int64(delay)
	}
	return 0
}

// addOverridesOf takes the overrides of the later files that are about the target, since they may be what keeps its data.
// A file that names no node is about any, unless --settings has put another in its place.
func (r resolver) addOverridesOf(files []flagSource) error {
	target := flagSource{
		values: settings.Flags{
			"log-dir":           r.logDirs,
			"server-properties": {r.serverProperties},
			"override":          r.overrides.GetSlice(),
		},
	}
	for _, file := range files {
		pairs := file.values["override"]
		if len(pairs) == 0 || !r.namesDirs() {
			continue
		}
		if file.namesDirs() && shareFile(file.dirs(), target.dirs()) || !file.namesDirs() && r.settingsPath == "" {
			if err := r.overrides.addWeaker(pairs, file.label("override")); err != nil {
				return err
			}
		}
	}
	return nil
}

// readTOML loads other files of kdir.toml's shape, such as those given to `topics apply`, as one.
func (a *app) readTOML(paths []string) (*settings.File, error) {
	keys, all := settingsKeys(), &settings.File{}
	var names []string
	for _, path := range paths {
		var file *settings.File
		var err error
		if path == standardStream {
			file, err = settings.Read(a.ui.In, "standard input", keys)
		} else {
			file, err = settings.Load(path, keys)
		}
		if err != nil {
			return nil, err
		}
		names = append(names, file.Path)
		all.Topics, all.Assert = append(all.Topics, file.Topics...), append(all.Assert, file.Assert...)
		if file.ACLs != nil {
			all.ACLs = append(file.ACLs, all.ACLs...) // in this order, so that an empty list stays one
		}
	}
	all.Path = strings.Join(names, ", ")
	return all, nil
}

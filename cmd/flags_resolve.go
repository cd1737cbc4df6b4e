package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"kdir/pkg/core/settings"
)

const sharedAnnotation = "kdir_shared"

// trait is a set of properties of a shared flag.
type trait uint8

const (
	isShared        trait = 1 << iota // every shared flag has this one
	isPath                            // in kdir.toml it is relative to that file
	namesNode                         // suggested commands repeat it
	aboutDirs                         // it is part of naming a node
	aboutCluster                      // it is part of naming a cluster
	choosesSettings                   // it is needed before kdir.toml can be read
)

// sharedFlags lists the flags that any command passes to share. With it, variables and kdir.toml are checked without building every command.
var sharedFlags = map[string]trait{
	"assume-defaults":        namesNode | aboutDirs,
	"audit-log":              isPath,
	"backup-dir":             isPath,
	"bootstrap-server":       namesNode | aboutCluster,
	"command-config":         isPath | namesNode | aboutCluster,
	"context":                choosesSettings | namesNode,
	"delete-delay":           isShared,
	"dry-run":                isShared,
	"free-space-stop":        isShared,
	"free-space-warn":        isShared,
	"identity":               isPath,
	"ignore":                 isShared,
	"keep-unread":            isShared,
	"log-dir":                isPath | namesNode | aboutDirs,
	"max-batch-bytes":        isShared,
	"max-decompressed-bytes": isShared,
	"memory":                 isShared,
	"output":                 isShared,
	"override":               namesNode | aboutDirs,
	"partition":              isShared,
	"quiet":                  isShared,
	"rate":                   isShared,
	"recipient":              isShared,
	"s3-endpoint":            isShared,
	"s3-instance-role":       isShared,
	"schema-registry":        isShared,
	"schemas-topic":          isShared,
	"server-properties":      isPath | namesNode | aboutDirs,
	"settings":               choosesSettings | namesNode,
	"stalled-after":          isShared,
	"timeout":                isShared,
	"topic":                  isShared,
	"workers":                isShared,
}

// share lets a command's flags also come from their KDIR_* variables and from kdir.toml.
func share(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		_ = flags.SetAnnotation(name, sharedAnnotation, []string{name}) // the caller has just added the flag
	}
}

func has(flag *pflag.Flag, t trait) bool {
	return flag.Annotations[sharedAnnotation] != nil && (sharedFlags[flag.Name]|isShared)&t != 0
}

func flagsWith(flags *pflag.FlagSet, t trait) []*pflag.Flag {
	var found []*pflag.Flag
	flags.VisitAll(func(flag *pflag.Flag) {
		if has(flag, t) {
			found = append(found, flag)
		}
	})
	return found
}

// flagSource is one place that shared flags come from.
type flagSource struct {
	values settings.Flags
	// label names a flag of this source in a message. It is nil for the command line, whose flags are set already.
	label func(flag string) string
}

// resolver fills the shared flags that were not typed: from variables, else from kdir.toml.
type resolver struct {
	*app
	flags *pflag.FlagSet
}

func (r resolver) resolve(s spec) error {
	r.ui.NodeFlags = typedNodeFlags(r.flags, s.live)
	typed, variables, typedContext := typedSource(r.flags), r.variableSource(), r.flags.Changed("context")
	if err := cmp.Or(
		checkVariables(r.environ),
		variables.check(),
		variables.fill(flagsWith(r.flags, choosesSettings)),
	); err != nil {
		return err
	}
	files, err := r.loadSettings()
	if err != nil {
		return err
	}
	chosen, err := r.settings.Context(r.contextName)
	if err != nil {
		return err
	}
	context, defaults := fileSource(r.flags, r.settings.Path, chosen), fileSource(r.flags, r.settings.Path, r.settings.Defaults())
	ordinary := slices.DeleteFunc(flagsWith(r.flags, isShared),
		func(f *pflag.Flag) bool { return has(f, aboutDirs) || has(f, aboutCluster) })
	if err := cmp.Or(
		variables.fill(ordinary),
		fillGuards(r.flags, files),
		context.fill(ordinary),
		defaults.fill(ordinary),
	); err != nil {
		return err
	}
	r.filterOrigins = filterOrigins(typed, variables, context, defaults)
	sources := []flagSource{typed, variables, context, defaults}
	if typedContext && (context.namesDirs() || context.namesCluster()) {
		sources = []flagSource{typed, context, defaults}
	}
	if err := r.resolveTarget(s, sources); err != nil {
		return err
	}
	if r.noBackup {
		if r.typed["backup-dir"] {
			return errors.New("--backup-dir and --no-backup contradict each other: drop one")
		}
		r.guards.BackupDir = ""
	}
	return r.addOverridesOf(files[min(1, len(files)):])
}

func typedSource(flags *pflag.FlagSet) flagSource {
	s := flagSource{values: settings.Flags{}}
	for _, flag := range flagsWith(flags, isShared) {
		if flag.Changed {
			s.values[flag.Name] = valuesOf(flag)
		}
	}
	return s
}

func (r resolver) variableSource() flagSource {
	s := flagSource{settings.Flags{}, variableOf}
	for _, flag := range flagsWith(r.flags, isShared) {
		text := strings.TrimSpace(r.getenv(variableOf(flag.Name)))
		_, holdsCommas := flag.Value.(overridesFlag)
		switch {
		case text == "":
		case holdsCommas:
			s.values[flag.Name] = regexp.MustCompile(`\s*\n\s*`).Split(text, -1)
		case isRepeatable(flag):
			s.values[flag.Name] = regexp.MustCompile(`\s*,\s*`).Split(text, -1)
		default:
			s.values[flag.Name] = []string{text}
		}
	}
	return s
}

func (s flagSource) check() error {
	for _, flag := range slices.Sorted(maps.Keys(s.values)) {
		if err := checkValues(s.label(flag), flag, s.values[flag]); err != nil {
			return err
		}
	}
	return nil
}

// fill gives the flags this source's values, where nothing stronger has.
func (s flagSource) fill(flags []*pflag.Flag) error {
	for _, flag := range flags {
		if values := s.values[flag.Name]; s.label != nil && len(values) > 0 {
			if err := fill(flag, values, s.label(flag.Name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func variableOf(flag string) string {
	return "KDIR_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// fill sets a flag that nothing stronger has set.
func fill(flag *pflag.Flag, values []string, source string) error {
	if overrides, addsUp := flag.Value.(overridesFlag); addsUp {
		return overrides.addWeaker(values, source)
	}
	if flag.Changed {
		return nil
	}
	if len(values) > 1 && !isRepeatable(flag) {
		return fmt.Errorf("%s takes one value, not a list", source)
	}
	for _, value := range values {
		if err := flag.Value.Set(value); err != nil && flag.Value.Type() == "bool" {
			return fmt.Errorf("%s: %q is neither true nor false", source, value)
		} else if err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
		flag.Changed = true
	}
	return nil
}

// typedNodeFlags leaves out a cluster beside a directory, since most suggested commands take only one of the two.
func typedNodeFlags(flags *pflag.FlagSet, use liveUse) []string {
	var words []string
	for _, flag := range flagsWith(flags, namesNode) {
		if !flag.Changed || use != liveInstead && has(flag, aboutCluster) {
			continue
		}
		for _, value := range valuesOf(flag) {
			switch {
			case flag.NoOptDefVal == "":
				words = append(words, "--"+flag.Name, value)
			case value == flag.NoOptDefVal:
				words = append(words, "--"+flag.Name)
			}
		}
	}
	return words
}

func isRepeatable(flag *pflag.Flag) bool {
	_, repeatable := flag.Value.(interface{ GetSlice() []string })
	return repeatable
}

func valuesOf(flag *pflag.Flag) []string {
	if list, repeatable := flag.Value.(interface{ GetSlice() []string }); repeatable {
		return list.GetSlice()
	}
	return []string{flag.Value.String()}
}

package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kdir/pkg/core/settings"
)

const sharedAnnotation = "kdir_shared"

// trait is something more to know about a shared flag.
type trait string

const (
	isShared        trait = "shared"
	isPath          trait = "path"     // in kdir.toml it is relative to that file
	namesNode       trait = "node"     // suggested commands repeat it
	aboutDirs       trait = "dirs"     // it is part of naming a node
	aboutCluster    trait = "cluster"  // it is part of naming a cluster
	choosesSettings trait = "settings" // it is needed before kdir.toml can be read
)

// share lets a flag also come from its KDIR_* variable and from kdir.toml.
func share(flags *pflag.FlagSet, name string, traits ...trait) {
	values := []string{string(isShared)}
	for _, t := range traits {
		values = append(values, string(t))
	}
	flag := flags.Lookup(name)
	if flag.Annotations == nil {
		flag.Annotations = map[string][]string{}
	}
	flag.Annotations[sharedAnnotation] = values
}

func has(flag *pflag.Flag, t trait) bool {
	return slices.Contains(flag.Annotations[sharedAnnotation], string(t))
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

// resolveFlags fills the shared flags that were not typed: from variables, else from kdir.toml.
func (a *app) resolveFlags(c *cobra.Command, s spec) error {
	flags := c.Flags()
	a.ui.NodeFlags = typedNodeFlags(flags, s.live)
	typed, variables, typedContext := typedSource(flags), a.variableSource(flags), flags.Changed("context")
	if err := cmp.Or(checkVariables(c.Root(), a.environ), variables.check(), variables.fill(flagsWith(flags, choosesSettings))); err != nil {
		return err
	}
	files, err := a.loadSettings(c)
	if err != nil {
		return err
	}
	chosen, err := a.settings.Context(a.contextName)
	if err != nil {
		return err
	}
	context, defaults := fileSource(flags, a.settings.Path, chosen), fileSource(flags, a.settings.Path, a.settings.Defaults())
	ordinary := slices.DeleteFunc(flagsWith(flags, isShared), func(f *pflag.Flag) bool { return has(f, aboutDirs) || has(f, aboutCluster) })
	if err := cmp.Or(variables.fill(ordinary), fillGuards(flags, files), context.fill(ordinary), defaults.fill(ordinary)); err != nil {
		return err
	}
	sources := []flagSource{typed, variables, context, defaults}
	if typedContext && (context.namesDirs() || context.namesCluster()) {
		sources = []flagSource{typed, context, defaults}
	}
	if err := a.resolveTarget(flags, s, sources); err != nil {
		return err
	}
	if a.noBackup {
		if a.typed["backup-dir"] {
			return errors.New("--backup-dir and --no-backup contradict each other: drop one")
		}
		a.guards.BackupDir = ""
	}
	return a.addOverridesOf(files[min(1, len(files)):])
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

func (a *app) variableSource(flags *pflag.FlagSet) flagSource {
	s := flagSource{settings.Flags{}, variableOf}
	for _, flag := range flagsWith(flags, isShared) {
		text := strings.TrimSpace(a.getenv(variableOf(flag.Name)))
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

package cmd

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kdir/pkg/core/filter"
	"kdir/pkg/core/settings"
	"kdir/store/secret"
)

// This file refuses input that would otherwise pass for "not given", on the command line, in a variable and in kdir.toml.

// textFlags take a record's text, which may be blank or look like a URL.
var textFlags = []string{"key", "key-prefix", "contains", "header", "where", "key-separator", "null-marker", "id-prefix"}

var urlStart = regexp.MustCompile(`^\s*[\w+.-]+://`)

// checkValue refuses an empty value, which is usually an unset shell variable. It also
// refuses a login in a name, since reports and the audit log repeat names. source says where the value stands.
func checkValue(source, flag, value string) error {
	isText := slices.Contains(textFlags, flag)
	switch {
	case value == "", strings.TrimSpace(value) == "" && !isText:
		return fmt.Errorf("%s is empty: give it a value, or leave it out", source)
	case flag == "bootstrap-server" && strings.Contains(value, "@"):
		return fmt.Errorf("%s takes HOST:PORT, with no login; put that in the file for --command-config", source)
	case flag != "schema-registry" && !isText && urlStart.MatchString(value) && secret.HasLogin(value):
		return fmt.Errorf("%s takes no URL with a login", source)
	}
	return nil
}

// checkCommandLine parses the line again, since a flag does not keep each value as it was typed.
func checkCommandLine(c *cobra.Command, args []string) error {
	if c.DisableFlagParsing { // a completion
		return nil
	}
	flags := pflag.NewFlagSet(c.Name(), pflag.ContinueOnError)
	flags.AddFlagSet(c.Flags())
	return flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		if flag.Name == "delete-config" && strings.Contains(value, "=") &&
			!isDropIn(c) { // an unknown key would be quoted, value and all
			return errors.New("--delete-config takes keys, with no values")
		}
		if isFlagOf(flags, value) && slices.Contains(args, value) && !slices.Contains(args, "--"+flag.Name+"="+value) {
			name, _, _ := strings.Cut(value, "=")
			return fmt.Errorf(
				"--%s has no value before %s, as when a variable is unset; if that is its value, write --%[1]s=%[2]s",
				flag.Name,
				name,
			)
		}
		return checkValue("--"+flag.Name, flag.Name, value)
	})
}

// isFlagOf reports whether a word is one of the flags. The parser takes any word for a
// value, so "--backup-dir $UNSET --dry-run" would otherwise be a real run.
func isFlagOf(flags *pflag.FlagSet, word string) bool {
	if long, isLong := strings.CutPrefix(word, "--"); isLong {
		name, _, _ := strings.Cut(long, "=")
		return flags.Lookup(name) != nil
	}
	return len(word) == 2 && word[0] == '-' && flags.ShorthandLookup(word[1:]) != nil
}

// checkFile checks every context, as an unknown key is an error in every context.
func checkFile(file *settings.File) error {
	tables := []settings.Flags{file.Defaults()}
	names, _ := file.Contexts()
	for _, name := range names {
		context, _ := file.Context(name) // it exists
		tables = append(tables, context)
	}
	for _, table := range tables {
		for _, flag := range slices.Sorted(maps.Keys(table)) {
			if err := checkValues(file.Path+": "+flag, flag, table[flag]); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkValues(source, flag string, values []string) error {
	if len(values) == 0 && flag == "topic" { // no topic would mean every topic
		values = []string{""}
	}
	for _, value := range values {
		if err := checkValue(source, flag, value); err != nil {
			return err
		}
	}
	return nil
}

// checkVariables refuses a variable that is empty, or that seems meant for kdir and would have no effect.
// Other names, such as a script's KDIR_VERSION, are ignored.
func checkVariables(environ []string) error {
	var errs []error
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		meant, isOurs := flagMeantBy(name)
		if !isOurs {
			continue
		}
		shared := slices.Sorted(maps.Keys(sharedFlags))
		switch near := nearestFlag(meant, shared); {
		case name == variableOf(meant) && slices.Contains(shared, meant):
			if strings.TrimSpace(value) == "" {
				errs = append(errs, fmt.Errorf("%s is empty: give it a value, or unset it", name))
			}
		case !slices.Contains(shared, meant) && slices.Contains(flagNames(Root(), isOnlyAFlag), meant):
			errs = append(errs, fmt.Errorf("%s has no effect: unset it, and pass --%s each time", name, meant))
		case near != "":
			errs = append(errs, fmt.Errorf("unknown variable %s; did you mean %s?", name, variableOf(near)))
		}
	}
	return errors.Join(errs...)
}

func isOnlyAFlag(f *pflag.Flag) bool {
	return !has(f, isShared) && f.Name != "version" && f.Name != "help"
}

// flagMeantBy spells a variable's name as a flag's. It takes the letters of KDIR in any case and order.
func flagMeantBy(variable string) (flag string, isOurs bool) {
	name := strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(variable))
	prefix, flag, _ := strings.Cut(name, "-")
	return flag, string(slices.Sorted(slices.Values([]byte(prefix)))) == "dikr"
}

func nearestFlag(meant string, flags []string) string {
	const shortest = 5 // PATH is not a typo of RATE
	if slices.Contains(flags, meant) {
		return meant
	} else if len(meant) < shortest {
		return ""
	}
	if at := slices.IndexFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, meant+"-") }); at >= 0 {
		return flags[at]
	}
	return filter.Nearest(meant, flags)
}

// flagNames returns the sorted names of the wanted flags of every command.
func flagNames(root *cobra.Command, wanted func(*pflag.Flag) bool) []string {
	names := map[string]bool{}
	add := func(flag *pflag.Flag) {
		if wanted(flag) {
			names[flag.Name] = true
		}
	}
	var visit func(*cobra.Command)
	visit = func(c *cobra.Command) {
		c.Flags().VisitAll(add)
		c.PersistentFlags().VisitAll(add)
		for _, child := range c.Commands() {
			visit(child)
		}
	}
	visit(root)
	return slices.Sorted(maps.Keys(names))
}

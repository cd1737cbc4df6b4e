package cmd

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kdir/cmd/dropin"
)

// argsOf puts a link's name in front of its arguments, as the command to run.
func argsOf(argv []string) []string {
	name := strings.TrimSuffix(filepath.Base(argv[0]), ".sh")
	if strings.HasPrefix(name, dropInPrefix) {
		return append([]string{name}, argv[1:]...)
	}
	return argv[1:]
}

// routeDropIn rewrites `topics --create` as `kafka-topics --create`. Cobra cannot
// be asked which command is meant: it would take the name in --topic list for a verb.
func routeDropIn(root *cobra.Command, args []string) []string {
	first := skipFlags(root.PersistentFlags(), args, 0)
	verb := skipFlags(root.PersistentFlags(), args, first+1)
	if first == len(args) ||
		!strings.HasPrefix(args[first], dropInPrefix) && (verb == len(args) || !strings.HasPrefix(args[verb], "-")) {
		return args
	}
	_, isGroup := verbGroups()[args[first]]
	for _, tool := range dropInTools() {
		if args[first] != tool.Name && (dropInPrefix+args[first] != tool.Name || !isGroup) {
			continue
		}
		command, _, _ := root.Find([]string{tool.Name}) // newRoot has built it
		flags := pflag.NewFlagSet(tool.Name, pflag.ContinueOnError)
		flags.AddFlagSet(command.Flags())
		flags.AddFlagSet(root.PersistentFlags())
		rest := doubleDashes(flags, inKdirsForm(tool, slices.Concat(args[:first], args[first+1:])))
		hasAction := slices.ContainsFunc(tool.Actions,
			func(action dropin.Option) bool { return slices.Contains(rest, "--"+action.Name) })
		if args[first] == tool.Name || hasAction {
			return append([]string{tool.Name}, rest...)
		}
	}
	return args
}

// leftOut is the value of a flag that was given none. Unlike an empty one, no command line can hold it.
const leftOut = "\x00"

// inKdirsForm marks each flag whose value is left out, and adds the unit to a --timeout in bare milliseconds.
func inKdirsForm(tool dropin.Tool, args []string) []string {
	bareTimeout := regexp.MustCompile(`^--timeout=\d+$`)
	for i, word := range args {
		if !strings.HasPrefix(word, "--") && strings.HasPrefix(word, "-") {
			word = "-" + word
		}
		next := strings.Join(args[i+1:min(i+2, len(args))], "")
		isOptional := slices.ContainsFunc(tool.Options, func(o dropin.Option) bool { return o.Optional && word == "--"+o.Name })
		if isOptional && (i+1 == len(args) || strings.HasPrefix(next, "-")) {
			args[i] += "=" + leftOut
		}
		if bareTimeout.MatchString(word) {
			args[i] += "ms"
		} else if bareTimeout.MatchString(word + "=" + next) {
			args[i+1] += "ms"
		}
	}
	return args
}

// skipFlags returns the index of the first word from at on that is not one of the flags, or its value.
func skipFlags(flags *pflag.FlagSet, args []string, at int) int {
	for ; at < len(args); at++ {
		flag, attached := lookUp(flags, args[at])
		if flag == nil {
			return at
		} else if flag.NoOptDefVal == "" && !attached {
			at++
		}
	}
	return len(args)
}

// lookUp finds the flag that a word names with one dash or two, and reports whether the word holds its value.
func lookUp(flags *pflag.FlagSet, word string) (flag *pflag.Flag, attached bool) {
	name, _, attached := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(word, "-"), "-"), "=")
	switch {
	case !strings.HasPrefix(word, "-"):
		return nil, false
	case len(name) == 1:
		return flags.ShorthandLookup(name), attached
	}
	return flags.Lookup(name), attached
}

// doubleDashes turns -topic into --topic, since Kafka's tools take both.
func doubleDashes(flags *pflag.FlagSet, args []string) []string {
	for i := 0; i < len(args); i++ {
		flag, attached := lookUp(flags, args[i])
		if flag == nil {
			continue
		}
		if strings.HasPrefix(args[i], "-"+flag.Name) {
			args[i] = "-" + args[i]
		}
		if flag.NoOptDefVal == "" && !attached {
			i++
		}
	}
	return args
}

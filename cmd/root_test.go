package cmd

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kdir/pkg/base/ui"
)

func leavesOf(c *cobra.Command) (paths []string) {
	if !c.HasSubCommands() {
		return []string{c.CommandPath()}
	}
	for _, child := range c.Commands() {
		paths = append(paths, leavesOf(child)...)
	}
	return paths
}

func TestOnlyTheCommandThatRunsIsBuilt(t *testing.T) {
	built := func(line string) []string {
		return leavesOf(newRoot(newApp(ui.Streams{}, func(string) string { return "" }, time.Now), commandWords(line)))
	}
	all := leavesOf(Root())
	for _, path := range all {
		line := "--log-dir topics -q" + strings.TrimPrefix(path, "kdir") + " -o json"
		if got := built(line); !slices.Equal(got, []string{path}) {
			t.Errorf("%s builds %v", path, got)
		}
	}
	for _, line := range []string{"help", "help topics list", "topics", "topics lst", "topics --list", "__complete topics list --topic"} {
		if got := built(line); !slices.Equal(got, all) {
			t.Errorf("%s builds only %v", line, got)
		}
	}
}

func TestSharedFlagsAreThoseOfTheCommands(t *testing.T) {
	listed, used := slices.Sorted(maps.Keys(sharedFlags)), flagNames(Root(), func(f *pflag.Flag) bool { return has(f, isShared) })
	if !slices.Equal(listed, used) {
		t.Errorf("sharedFlags has\n%v\nand the commands share\n%v", listed, used)
	}
}

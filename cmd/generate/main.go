// Generate writes man/ and completions/ from the command tree. Run it from the
// root of the repository, as `make generate` does.
package main

import (
	"bytes"
	"errors"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"kdir/cmd"
)

var generatedDirs = []string{"man", "completions"}

func main() {
	if err := write(); err != nil {
		log.Fatal(err)
	}
}

func write() error {
	files, err := generate()
	if err != nil {
		return err
	}
	if _, err := os.Stat("go.mod"); err != nil {
		return errors.New("run this from the root of the repository")
	}
	for _, dir := range generatedDirs {
		if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755)); err != nil {
			return err
		}
	}
	for path, text := range files {
		if err := os.WriteFile(path, text.Bytes(), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// generate returns the content of every generated file, by path.
func generate() (map[string]*bytes.Buffer, error) {
	files := map[string]*bytes.Buffer{}
	create := func(dir, name string) *bytes.Buffer {
		files[filepath.Join(dir, name)] = &bytes.Buffer{}
		return files[filepath.Join(dir, name)]
	}
	root := cmd.Root()
	err := errors.Join(
		root.GenBashCompletionV2(create("completions", "kdir.bash"), true),
		root.GenZshCompletion(create("completions", "_kdir")),
		root.GenFishCompletion(create("completions", "kdir.fish"), true),
	)
	// A pinned date keeps the pages the same from day to day.
	date := time.Date(2026, time.December, 1, 0, 0, 0, 0, time.UTC)
	escaped := map[*pflag.Flag]bool{}
	for queue := []*cobra.Command{root}; len(queue) > 0; queue = queue[1:] {
		c := queue[0]
		queue = append(queue, c.Commands()...)
		if !c.IsAvailableCommand() {
			continue
		}
		asMarkdown(c, escaped)
		header := doc.GenManHeader{Section: "1", Date: &date, Source: "kdir", Manual: "kdir manual"}
		var page bytes.Buffer
		err = errors.Join(err, doc.GenMan(c, &header, &page))
		create("man", strings.ReplaceAll(c.CommandPath(), " ", "-")+".1").Write(withoutAssignments(page.Bytes()))
	}
	return files, err
}

var (
	markup        = regexp.MustCompile(`[\\*_<>\[\]]`)
	indentedLines = regexp.MustCompile(`(?m)(?:^  .*\n?)+`)
)

// asMarkdown rewrites plain help as the Markdown that cobra takes it for, so
// that wildcards stay, and indented lines keep their layout.
func asMarkdown(c *cobra.Command, escaped map[*pflag.Flag]bool) {
	var long strings.Builder
	blocks := indentedLines.FindAllString(c.Long, -1)
	for i, prose := range indentedLines.Split(c.Long, -1) {
		long.WriteString(escape(prose))
		if i < len(blocks) {
			long.WriteString("\n```\n" + strings.TrimRight(blocks[i], "\n") + "\n```\n\n")
		}
	}
	c.Long = long.String()
	c.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if !escaped[flag] {
			nameArgument(flag)
			flag.Usage, escaped[flag] = escape(flag.Usage), true
		}
	})
}

// nameArgument puts the argument's name where cobra prints the default, and a default that says something in the text.
func nameArgument(flag *pflag.Flag) {
	if !slices.Contains([]string{"", "[]", "0", "false"}, flag.DefValue) {
		flag.Usage += " (default " + flag.DefValue + ")"
	}
	flag.DefValue, _ = pflag.UnquoteUsage(flag)
}

var (
	switchHeading   = regexp.MustCompile(`(?m)^(\\fB-.*\\fP)\[=(?:false)?\]$`)
	argumentHeading = regexp.MustCompile(`(?m)^(\\fB-.*\\fP)="?([^"\n]*)"?$`)
)

// withoutAssignments heads each flag as the help does: --quiet, and --topic NAME.
func withoutAssignments(page []byte) []byte {
	return argumentHeading.ReplaceAll(switchHeading.ReplaceAll(page, []byte("$1")), []byte(`$1 \fI$2\fP`))
}

// escape protects Markdown's special characters outside `code spans`.
func escape(text string) string {
	pieces := strings.Split(text, "`")
	for i := 0; i < len(pieces); i += 2 {
		pieces[i] = markup.ReplaceAllString(pieces[i], `\$0`)
	}
	return strings.Join(pieces, "`")
}

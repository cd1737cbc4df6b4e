package cmd

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"kdir/pkg/base/ui"
	"kdir/store/storetest"
)

// remover is a command line that removes records from the kraft-4.4 fixture.
type remover struct {
	command, flags string
	partition      string   // the directory that loses a segment
	exempt         []string // the guards that do not apply
	damaged        func(t *testing.T, data string)
	// byBroker is set if the command only changes a config, and retention then removes the records.
	byBroker bool
}

var removers = []remover{
	{command: "retention run", flags: "--topic sized", partition: "sized-0"},
	{
		command:   "retention run",
		flags:     "--topic sized --until-free 100%",
		partition: "sized-0",
		exempt:    []string{"delete-delay"},
	}, // it must free space now
	{command: "compact run", flags: "--topic sessions", partition: "sessions-0"},
	{command: "compact run", flags: "--topic profiles --force", partition: "profiles-0"},
	{command: "records delete", flags: "--topic sized --before-offset 400", partition: "sized-0"},
	{
		command:   "records erase",
		flags:     "--topic sized --offset 7 --to-offset 7",
		partition: "sized-0",
		// It goes by no policy, and leaves no copy.
		exempt: []string{"policy", "backup-dir", "delete-delay"},
	},
	{command: "kafka-delete-records", flags: "--offset-json-file testdata/sized-400.json", partition: "sized-0"},
	{command: "topics delete", flags: "--topic sized", partition: "sized-0"},
	{command: "kafka-topics", flags: "--delete --topic sized", partition: "sized-0"},
	{
		command:   "configs alter",
		flags:     "--topic codecs --add-config retention.ms=7",
		partition: "codecs-0",
		exempt:    forKdirsRemovals,
		byBroker:  true,
	},
	{
		command:   "kafka-configs",
		flags:     "--alter --topic codecs --add-config retention.ms=7",
		partition: "codecs-0",
		exempt:    forKdirsRemovals,
		byBroker:  true,
	},
	{
		command:   "topics apply",
		flags:     "-f testdata/codecs-7ms.toml",
		partition: "codecs-0",
		exempt:    forKdirsRemovals,
		byBroker:  true,
	},
	{
		command:   "segments repair",
		flags:     "--topic sized",
		partition: "sized-0",
		exempt:    forKdirsRemovals,
		damaged: func(t *testing.T, data string) {
			path := filepath.Join(data, "sized-0", "00000000000000000000.log")
			log := storetest.OK(os.ReadFile(path))
			log[100] ^= 1
			storetest.Must(t, os.WriteFile(path, log, 0o644))
		},
	},
	{
		command:   "log-dirs repair",
		flags:     "--delete-stray " + strayName,
		partition: strayName,
		exempt:    forReadableRecords,
		damaged: func(t *testing.T, data string) {
			storetest.Must(t, os.CopyFS(filepath.Join(data, strayName), os.DirFS(filepath.Join(data, "sized-0"))))
		},
	},
}

// forReadableRecords are the guards that do not apply to damage and strays, which no consumer can read.
var forReadableRecords = []string{"policy", "keep-unread", "delete-delay"}

// forKdirsRemovals are the guards that apply only where kdir takes whole segments out.
var forKdirsRemovals = []string{"policy", "delete-delay"}

const strayName = "sized-0.0123456789abcdef0123456789abcdef-stray"

// removesNothing are the other commands that write.
var removesNothing = []string{
	"replicas balance", "replicas elect", "log-dirs balance",
	"topics create", "topics alter", "log-dirs move",
	"segments roll", "records append", "groups reset-offsets", "transactions abort",
	"metadata recover", "groups delete", "kafka-consumer-groups",
	"topics restore", "topics undelete", "acls add", "acls remove",
	"backups prune", // it changes only the backup
}

func TestEveryCommandThatWritesIsClassified(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(c *cobra.Command) {
		name := strings.TrimPrefix(c.CommandPath(), "kdir ")
		listed := slices.ContainsFunc(removers, func(r remover) bool { return r.command == name })
		if writes := c.Flags().Lookup("audit-log") != nil; writes && listed == slices.Contains(removesNothing, name) {
			t.Errorf("%s must be in exactly one of removers and removesNothing", name)
		}
		if guarded := c.Flags().Lookup("backup-dir") != nil; guarded != listed {
			t.Errorf("%s: has guards %t, but is among removers %t", name, guarded, listed)
		}
		for _, child := range c.Commands() {
			visit(child)
		}
	}
	visit(Root())
}

func TestEveryRemoverObeysEveryGuard(t *testing.T) {
	guards := map[string]func(*testing.T, *guardedNode){
		"none": func(t *testing.T, n *guardedNode) {
			if n.remove(""); len(n.lost()) == 0 {
				t.Error("it removes nothing, so the other guards prove nothing")
			}
		},
		"dry-run": func(t *testing.T, n *guardedNode) {
			n.remove("dry-run = true")
			n.requireWhole()
		},
		"policy": func(t *testing.T, n *guardedNode) {
			// A directory of another topic of that name is nobody's to remove.
			other := "version: 0\ntopic_id: AAAAAAAAAAAAAAAAAAAAAg"
			storetest.Must(t, os.WriteFile(n.path("data", n.partition, "partition.metadata"), []byte(other), 0o644))
			n.remove("")
			n.requireWhole()
		},
		"keep-unread": func(t *testing.T, n *guardedNode) {
			n.kdir("groups reset-offsets --group slow --to-earliest --topic " + strings.TrimSuffix(n.partition, "-0"))
			if output := n.remove("keep-unread = true"); !strings.Contains(output, "slow") {
				t.Errorf("the group is not named:\n%s", output)
			}
			n.requireWhole()
		},
		"backup-dir": func(t *testing.T, n *guardedNode) {
			storetest.Must(t, os.Mkdir(n.path("saved"), 0o755))
			if output := n.remove(`backup-dir = "saved"`); len(n.lost()) == 0 && !strings.Contains(output, "on the same volume") {
				t.Errorf("nothing was removed:\n%s", output)
			}
			saved := contentsUnder(t, n.path("saved"))
			for _, lost := range n.lost() {
				// A repair saves only the bytes that it cuts.
				if !slices.ContainsFunc(saved, func(kept []byte) bool {
					return bytes.Equal(lost, kept) || n.command == "segments repair" && len(kept) > 100 && lost[100] == kept[100]
				}) {
					t.Errorf("a segment of %d bytes went without a copy", len(lost))
				}
			}
		},
		"delete-delay": func(t *testing.T, n *guardedNode) {
			n.remove(`delete-delay = "1h"`)
			onDisk := contentsUnder(t, n.path("data"))
			for _, lost := range n.lost() {
				if !slices.ContainsFunc(onDisk, func(kept []byte) bool { return bytes.Equal(lost, kept) }) {
					t.Errorf("a segment of %d bytes was unlinked at once", len(lost))
				}
			}
		},
		"audit-log": func(t *testing.T, n *guardedNode) {
			n.remove(`audit-log = "audit.jsonl"`)
			lines := strings.Split(strings.TrimSpace(string(storetest.OK(os.ReadFile(n.path("audit.jsonl"))))), "\n")
			if len(lines) < 3 || !strings.Contains(lines[0], `"will":`) || !strings.Contains(lines[len(lines)-1], "end_run") {
				t.Errorf("the log lacks the intent, the change or the end:\n%s", strings.Join(lines, "\n"))
			}
		},
		"audit-log that takes no intent": func(t *testing.T, n *guardedNode) {
			n.remove(`audit-log = "data"`)
			n.requireWhole()
		},
	}
	for _, r := range removers {
		for name, guard := range guards {
			if slices.Contains(r.exempt, name) {
				continue
			}
			t.Run(r.command+" "+r.flags+"/"+name, func(t *testing.T) {
				t.Parallel()
				n := &guardedNode{t: t, remover: r, root: storetest.Fixture(t, "kraft-4.4")}
				if r.damaged != nil {
					r.damaged(t, n.path("data"))
				}
				n.before = n.segments()
				guard(t, n)
			})
		}
	}
}

type guardedNode struct {
	remover
	t      *testing.T
	root   string
	before [][]byte
}

func (n *guardedNode) path(names ...string) string {
	return filepath.Join(append([]string{n.root}, names...)...)
}

// remove runs the command with a guard in kdir.toml, where one line covers every command.
func (n *guardedNode) remove(guard string) string {
	storetest.Must(n.t, os.WriteFile(n.path("kdir.toml"), []byte(guard), 0o644))
	output := n.kdir(n.command + " " + n.flags + " --yes --settings " + n.path("kdir.toml"))
	if n.byBroker {
		n.kdir("retention run --topic codecs")
	}
	if changed := len(n.lost()) > 0; changed && !strings.Contains(output, "Target: node 1 in "+n.path("data")) {
		n.t.Errorf("the target is not named:\n%s", output)
	}
	return output
}

func (n *guardedNode) kdir(line string) string {
	now := strings.TrimSpace(string(storetest.OK(os.ReadFile(n.path("expected", "now")))))
	clock := storetest.OK(time.Parse(time.RFC3339, now))
	var output bytes.Buffer
	a := newApp(ui.Streams{Out: &output, Err: &output}, func(string) string { return "" }, func() time.Time { return clock })
	a.execute(n.t.Context(), append(strings.Fields(line), "--server-properties", n.path("server.properties")))
	return output.String()
}

func (n *guardedNode) segments() (logs [][]byte) {
	for _, path := range storetest.OK(filepath.Glob(n.path("data", n.partition, "*.log"))) {
		logs = append(logs, storetest.OK(os.ReadFile(path)))
	}
	return logs
}

// lost returns the segments that are no longer part of the log as they were.
func (n *guardedNode) lost() [][]byte {
	after := n.segments()
	return slices.DeleteFunc(slices.Clone(n.before), func(log []byte) bool {
		return slices.ContainsFunc(after, func(kept []byte) bool { return bytes.Equal(log, kept) })
	})
}

func (n *guardedNode) requireWhole() {
	if !slices.EqualFunc(n.before, n.segments(), bytes.Equal) {
		n.t.Errorf("%d segments were removed or changed", len(n.lost()))
	}
}

func contentsUnder(t *testing.T, dir string) (files [][]byte) {
	storetest.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.Contains(path, "index") {
			files = append(files, storetest.OK(os.ReadFile(path)))
		}
		return err
	}))
	return files
}

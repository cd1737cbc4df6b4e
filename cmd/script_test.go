package cmd

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/testscript"

	"kdir/store/storetest"
)

// TestMain lets scripts run kdir as a process whose clock stands at $CLOCK.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"kdir": func() {
		// A script cannot unset a variable, so it empties it.
		for _, pair := range os.Environ() {
			if name, value, _ := strings.Cut(pair, "="); value == "" && os.Getenv("KEEP_EMPTY") == "" {
				_ = os.Unsetenv(name) // the name is valid
			}
		}
		os.Exit(mainWithClock(func() time.Time {
			now, err := time.Parse(time.RFC3339, os.Getenv("CLOCK"))
			if err != nil {
				panic(err)
			}
			return now
		}))
	}})
}

// TestScripts runs testdata/script. Beside testscript's own commands, scripts have:
//
//	fixture NAME [DIR]      unpack a fixture, here by default, and set $CLOCK to its time
//	exits CODE kdir ...     run a program and require that exit code
//	json PATH VALUE         require a field of the last stdout; see scriptJSON
//	damage FILE flip POS    invert a byte; a negative POS counts from the end
//	damage FILE cut POS     truncate
//	damage FILE put POS HEX overwrite bytes
//	snapshot DIR            remember a tree's names, modes, times and bytes
//	unchanged DIR           require that it is as remembered; ! unchanged for the opposite
func TestScripts(t *testing.T) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP) // or under nohup every kdir would inherit that it is ignored
	testscript.Run(t, testscript.Params{
		Dir:                "../testdata/script",
		RequireUniqueNames: true,
		UpdateScripts:      os.Getenv("UPDATE_SCRIPTS") != "",
		Setup: func(env *testscript.Env) error {
			env.Setenv("CLOCK", "2026-12-25T06:00:00Z")
			env.Values[snapshots{}] = map[string]map[string]string{}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"fixture":   scriptFixture,
			"exits":     scriptExits,
			"json":      scriptJSON,
			"damage":    scriptDamage,
			"snapshot":  scriptSnapshot,
			"unchanged": scriptUnchanged,
		},
	})
}

func require(ts *testscript.TestScript, wellFormed bool, usage string) {
	if !wellFormed {
		ts.Fatalf("usage: %s", usage)
	}
}

func scriptFixture(ts *testscript.TestScript, negated bool, args []string) {
	require(ts, !negated && (len(args) == 1 || len(args) == 2), "fixture NAME [DIR]")
	dir := ts.MkAbs(append(args, ".")[1])
	ts.Check(storetest.Unpack(args[0], dir))
	if now, err := os.ReadFile(filepath.Join(dir, "expected", "now")); err == nil {
		ts.Setenv("CLOCK", strings.TrimSpace(string(now)))
	}
}

func scriptExits(ts *testscript.TestScript, negated bool, args []string) {
	require(ts, !negated && len(args) >= 2, "exits CODE PROGRAM [ARG...]")
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, exited := errors.AsType[*exec.ExitError](err); exited {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// scriptJSON compares a field with text or compact JSON. Steps of the path are
// keys, indexes, '#' for a length, or [key=value] for the first item that has it:
// topics[name=orders].partitions.0.size_bytes. Keys with dots go in brackets.
// A path that starts with "lines" sees one item for each line of stdout.
func scriptJSON(ts *testscript.TestScript, negated bool, args []string) {
	require(ts, len(args) == 2, "json PATH VALUE")
	var lines []any
	decoder := json.NewDecoder(strings.NewReader(ts.ReadFile("stdout")))
	decoder.UseNumber()
	for decoder.More() {
		var line any
		ts.Check(decoder.Decode(&line))
		lines = append(lines, line)
	}
	steps := regexp.MustCompile(`\[[^]]*]|[^.[]+`).FindAllString(args[0], -1)
	var value any = map[string]any{"lines": lines}
	if steps[0] != "lines" {
		require(ts, len(lines) == 1, "json needs one value on stdout, or a path that starts with lines")
		value = lines[0]
	}
	for _, step := range steps {
		var found bool
		value, found = jsonStep(value, strings.Trim(step, "[]"))
		if !found {
			ts.Fatalf("%s: there is no %s", args[0], step)
		}
	}
	if got := jsonText(value); (got == args[1]) == negated {
		ts.Fatalf("%s is %s", args[0], got)
	}
}

func jsonStep(value any, step string) (next any, found bool) {
	switch value := value.(type) {
	case map[string]any:
		if step == "#" {
			return len(value), true
		}
		next, found = value[step]
	case []any:
		if step == "#" {
			return len(value), true
		}
		key, want, selects := strings.Cut(step, "=")
		for i, item := range value {
			if field, has := jsonStep(item, key); (selects && has && jsonText(field) == want) || step == strconv.Itoa(i) {
				return item, true
			}
		}
	}
	return next, found
}

func jsonText(value any) string {
	if text, isText := value.(string); isText {
		return text
	}
	text, _ := json.Marshal(value) // it was decoded from JSON
	return string(text)
}

func scriptDamage(ts *testscript.TestScript, negated bool, args []string) {
	const usage = "damage FILE flip POS | cut POS | put POS HEX"
	require(ts, !negated && len(args) >= 3, usage)
	path := ts.MkAbs(args[0])
	data, err := os.ReadFile(path)
	ts.Check(err)
	position, err := strconv.Atoi(args[2])
	ts.Check(err)
	if position < 0 {
		position += len(data)
	}
	require(ts, 0 <= position && position <= len(data), fmt.Sprintf("POS must lie within the file's %d bytes", len(data)))
	switch {
	case args[1] == "flip" && position < len(data):
		data[position] ^= 0xff
	case args[1] == "cut":
		data = data[:position]
	case args[1] == "put" && len(args) == 4:
		patch, err := hex.DecodeString(args[3])
		ts.Check(err)
		data = bytes.Join([][]byte{data[:position], patch, data[min(len(data), position+len(patch)):]}, nil)
	default:
		require(ts, false, usage)
	}
	ts.Check(os.WriteFile(path, data, 0o644))
}

// snapshots keys a script's remembered trees.
type snapshots struct{}

func rememberedTrees(ts *testscript.TestScript) map[string]map[string]string {
	trees, _ := ts.Value(snapshots{}).(map[string]map[string]string)
	return trees
}

func scriptSnapshot(ts *testscript.TestScript, negated bool, args []string) {
	require(ts, !negated && len(args) == 1, "snapshot DIR")
	rememberedTrees(ts)[args[0]] = describeTree(ts, args[0])
}

func scriptUnchanged(ts *testscript.TestScript, negated bool, args []string) {
	require(ts, len(args) == 1 && rememberedTrees(ts)[args[0]] != nil, "unchanged DIR, after snapshot DIR")
	if diff := cmp.Diff(rememberedTrees(ts)[args[0]], describeTree(ts, args[0])); (diff == "") == negated {
		ts.Fatalf("changes to %s (-before +after):\n%s", args[0], diff)
	}
}

// describeTree leaves out the times of directories, which taking a lock changes.
func describeTree(ts *testscript.TestScript, dir string) map[string]string {
	tree := map[string]string{}
	files := os.DirFS(ts.MkAbs(dir))
	ts.Check(fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		tree[path] = info.Mode().String()
		if !info.Mode().IsRegular() {
			return nil
		}
		file, err := files.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		hash := sha256.New()
		_, err = io.Copy(hash, file)
		tree[path] += fmt.Sprintf(" %d bytes %s %.8x", info.Size(), info.ModTime().UTC().Format(time.RFC3339Nano), hash.Sum(nil))
		return err
	}))
	return tree
}

package kafka

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// maxWait bounds every wait. It is long because only a failing test meets it.
const maxWait = 3 * time.Minute

// LongKdirTimeout is the variable that makes kdir wait for a busy cluster.
const LongKdirTimeout = "KDIR_TIMEOUT=2m"

// Eventually polls until check returns nil, and fails with its last error if it never does.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(maxWait)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s: %v", maxWait, what, err)
		}
		time.Sleep(pause)
	}
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int

	t    testing.TB
	line string
}

// Exits fails the test unless the command ended with code.
func (r Result) Exits(code int) Result {
	r.t.Helper()
	if r.Code != code {
		r.t.Fatalf("%s: exit %d, want %d\nstdout: %.4000s\nstderr: %.4000s", r.line, r.Code, code, r.Stdout, r.Stderr)
	}
	return r
}

// OK fails the test unless the command succeeded.
func (r Result) OK() Result {
	r.t.Helper()
	return r.Exits(0)
}

// JSON decodes stdout into the value that target points to.
func (r Result) JSON(target any) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), target); err != nil {
		r.t.Fatalf("%s: %v\nstdout: %.4000s", r.line, err, r.Stdout)
	}
}

// Run runs cmd to its end and collects its output, whatever its exit code.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	var exit *exec.ExitError
	if err := cmd.Run(); err != nil && !errors.As(err, &exit) {
		t.Fatalf("%s: %v", cmd, err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode(), t, cmd.String()}
}

// Kdir runs the kdir binary, built from this tree, off a terminal.
func Kdir(t testing.TB, args ...string) Result {
	t.Helper()
	return Run(t, KdirCommand(t, args...))
}

// KdirCommand is Kdir for a caller that sets the input, or kills the process.
func KdirCommand(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	binary, err := buildKdir()
	if err != nil {
		t.Fatal(err)
	}
	cmd := command(t, binary, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "KDIR_") })
	cmd.Env = append(cmd.Env, LongKdirTimeout)
	return cmd
}

var buildKdir = sync.OnceValues(func() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	if output, err := exec.Command("make", "-C", root, "build").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build kdir: %w\n%s", err, output)
	}
	return filepath.Join(root, "bin", "kdir"), nil
})

// command prepares a process that cannot outlive the test.
func command(t testing.TB, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.SysProcAttr = DieWithParent()
	return cmd
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

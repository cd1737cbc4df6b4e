package kafka

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A broker leaves its logs alone unless Start is given one of these, so that a
// slow test sees the same files as a quick one. Each may be combined with others.
const (
	// RunRetention makes the broker apply retention at once and often.
	RunRetention = "log.initial.task.delay.ms=500 log.retention.check.interval.ms=200"
	// RunCleaner makes the broker compact at once and often.
	RunCleaner = "log.cleaner.enable=true log.cleaner.backoff.ms=100"
)

const (
	// The last keeps a fixture's open transaction open, however slow the test.
	leaveLogsAlone = "log.initial.task.delay.ms=86400000 log.cleaner.enable=false " +
		"transaction.abort.timed.out.transaction.cleanup.interval.ms=86400000"
	startCheaply = "num.network.threads=1 num.io.threads=2 background.threads=2 group.coordinator.threads=1 " +
		"log.cleaner.dedupe.buffer.size=16777216 broker.heartbeat.interval.ms=250"
	// A broker gives up on its start only just before the harness would.
	longStartTimeouts = "server.max.startup.time.ms=170000 initial.broker.registration.timeout.ms=170000"
)

// started is what a KRaft node, a ZooKeeper-era broker and ZooKeeper log once they serve.
var started = regexp.MustCompile(`Kafka Server started|\[KafkaServer id=\d+\] started|ContainerManager - Using checkIntervalMs`)

// run is one life of a broker process.
type run struct {
	jvm
	log          string
	ended        chan struct{}
	afterUnclean bool
}

// Start starts the broker and waits until it serves. The overrides hold for
// this run only and kdir does not see them; each is one or more "key=value",
// separated by spaces.
func (n *Node) Start(overrides ...string) {
	n.t.Helper()
	must(n.t, n.TryStart(overrides...))
}

// TryStart is Start for a broker that may refuse. The error holds its complaints.
func (n *Node) TryStart(overrides ...string) error {
	n.t.Helper()
	n.launch(overrides)
	return n.awaitStart()
}

// Stop stops the broker cleanly.
func (n *Node) Stop() {
	n.t.Helper()
	if !n.Running() {
		n.t.Fatalf("the broker was not running when asked to stop:\n%s", n.logTail())
	}
	must(n.t, n.run.Process.Signal(syscall.SIGTERM))
	n.WaitForExit()
	n.run.keepArchive(true)
	n.unclean = false
}

// Kill ends the broker with SIGKILL, if it is running.
func (n *Node) Kill() {
	if n.Running() {
		_ = n.run.Process.Kill() // fails only if it has just ended
		<-n.run.ended
	}
}

// Restart is Stop, then Start.
func (n *Node) Restart(overrides ...string) {
	n.t.Helper()
	n.Stop()
	n.Start(overrides...)
}

// WaitForExit waits for a broker that is expected to end, as on a full disk.
func (n *Node) WaitForExit() {
	n.t.Helper()
	select {
	case <-n.run.ended:
	case <-time.After(maxWait):
		n.t.Fatalf("the broker is still running after %v", maxWait)
	}
}

// Running reports whether the broker's process exists.
func (n *Node) Running() bool {
	if n.run == nil {
		return false
	}
	select {
	case <-n.run.ended:
		return false
	default:
		return true
	}
}

// Signal sends the running broker a signal, such as SIGSTOP.
func (n *Node) Signal(signal os.Signal) {
	n.t.Helper()
	must(n.t, n.run.Process.Signal(signal))
}

func (n *Node) launch(overrides []string) {
	n.t.Helper()
	if n.Running() {
		n.t.Fatal("the broker is already running")
	}
	tool, args := zooKeeperTool, []string{n.Properties}
	if !n.zooKeeper {
		tool, args = "server-start", n.arguments(overrides)
	}
	r := &run{
		jvm:          n.Version.java(n.t, tool, args...),
		log:          filepath.Join(n.t.TempDir(), "broker.log"),
		ended:        make(chan struct{}),
		afterUnclean: n.unclean,
	}
	log, err := os.Create(r.log)
	must(n.t, err)
	defer log.Close()
	r.Dir, r.Stdout, r.Stderr = n.Dir, log, log
	n.dropPrivileges(&r.jvm)
	must(n.t, r.Start())
	go func() {
		_ = r.Wait() // the log says more than the exit code
		close(r.ended)
	}()
	n.run, n.unclean = r, true
	t := n.t
	t.Cleanup(func() {
		<-r.ended // the test's context has killed it
		if t.Failed() && n.run == r {
			t.Logf("the broker on %s ended with:\n%s", n.Addr, n.logTail())
		}
	})
}

// arguments puts the harness's settings below the file's, and overrides above.
func (n *Node) arguments(overrides []string) []string {
	var defaults []string
	if !n.asIs {
		defaults = append(defaults, leaveLogsAlone)
		if !FullSpeed {
			defaults = append(defaults, startCheaply, longStartTimeouts)
		}
	}
	settings := slices.DeleteFunc(strings.Fields(strings.Join(defaults, " ")), func(setting string) bool {
		key, _, _ := strings.Cut(setting, "=")
		return n.Property(key) != ""
	})
	args := []string{n.Properties}
	for _, setting := range slices.Concat(settings, n.Overrides, strings.Fields(strings.Join(overrides, " "))) {
		args = append(args, "--override", setting)
	}
	return args
}

func (n *Node) awaitStart() error {
	n.t.Helper()
	Eventually(n.t, "the broker to start", func() error {
		if n.Running() && !started.MatchString(n.Log()) {
			return errors.New("it is still starting")
		}
		return nil
	})
	if !n.Running() {
		return fmt.Errorf("the broker did not start:\n%s", strings.Join(n.Complaints(), "\n"))
	}
	return nil
}

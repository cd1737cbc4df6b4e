//go:build bench

package bench

import (
	"flag"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"github.com/dustin/go-humanize"

	"kdir/interop/internal/kafka"
)

var (
	scale = flag.Float64("scale", 1, "multiplies the size of every workload")

	rows    []row
	remarks []string
	// scratch holds what several benchmarks share, until the run ends.
	scratch string
)

func TestMain(m *testing.M) {
	if os.Getenv(meterVariable) != "" {
		os.Exit(meter(os.Args[1:]))
	}
	kafka.FullSpeed = true
	var err error
	if scratch, err = os.MkdirTemp("", "kdir-bench-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	m.Run()
	printTable(os.Stdout)
}

// scaled applies SCALE to a workload's usual size.
func scaled(usual int) int { return max(1, int(float64(usual)**scale)) }

// row is one line of the table.
type row struct {
	Name      string // what kdir did
	Peer      string // what it is compared with
	Aim       aim
	Kdir      cost
	PeerTime  time.Duration
	MaxMemory uint64 // an aim for kdir's peak, in bytes; 0 for none
}

// report adds a row to the table.
func report(t *testing.T, r row) {
	t.Helper()
	if r.Kdir.Time <= 0 || r.PeerTime <= 0 {
		t.Fatalf("%s: one side was not measured", r.Name)
	}
	rows = append(rows, r)
}

// remark adds a figure that is not a time beside a peer's, below the table.
func remark(format string, args ...any) { remarks = append(remarks, fmt.Sprintf(format, args...)) }

// aim is a bound on the ratio of two times.
type aim struct {
	factor float64
	faster bool
}

// fasterBy aims for kdir to be at least factor times as fast as the peer.
func fasterBy(factor float64) aim { return aim{factor, true} }

// within aims for kdir to take at most factor times as long as the peer.
func within(factor float64) aim { return aim{factor, false} }

// compare words the aim and the measured ratio in the same direction.
func (r row) compare() (goal, ratio string, met bool) {
	if speedup := r.PeerTime.Seconds() / r.Kdir.Time.Seconds(); r.Aim.faster {
		goal, ratio = fmt.Sprintf("≥ %g× as fast", r.Aim.factor), fmt.Sprintf("%.1f× as fast", speedup)
		met = speedup >= r.Aim.factor
	} else {
		goal, ratio = fmt.Sprintf("≤ %g× as long", r.Aim.factor), fmt.Sprintf("%.1f× as long", 1/speedup)
		if met = 1/speedup <= r.Aim.factor; r.Aim.factor < 1 {
			ratio = fmt.Sprintf("%.2f× as long", 1/speedup)
		}
	}
	if r.MaxMemory > 0 {
		goal += ", under " + humanize.Bytes(r.MaxMemory)
		met = met && r.Kdir.Memory < r.MaxMemory
	}
	return goal, ratio, met
}

func printTable(w io.Writer) {
	fmt.Fprintf(w, "\nSCALE=%g\n\n", *scale)
	fmt.Fprintln(w, "| kdir | Peer | kdir (s) | Peer (s) | Ratio | kdir's peak memory | Aim | Met |")
	fmt.Fprintln(w, "|---|---|--:|--:|--:|--:|---|---|")
	for _, r := range rows {
		goal, ratio, met := r.compare()
		verdict := "yes"
		if !met {
			verdict = "**no**"
		}
		fmt.Fprintf(w, "| %s | %s | %.3f | %.3f | %s | %s | %s | %s |\n", r.Name, r.Peer,
			r.Kdir.Time.Seconds(), r.PeerTime.Seconds(), ratio, humanize.Bytes(r.Kdir.Memory), goal, verdict)
	}
	fmt.Fprintln(w)
	for _, line := range remarks {
		fmt.Fprintln(w, "-", line)
	}
}

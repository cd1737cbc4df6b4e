package cmd

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"kdir/pkg/base/ui"
	"kdir/store/storetest"
)

// following is a records read --follow that is at work.
type following struct {
	t        *testing.T
	out, err sharedText
	stop     context.CancelFunc
	exit     chan int
}

type sharedText struct {
	mutex sync.Mutex
	text  strings.Builder
}

func (s *sharedText) Write(p []byte) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.text.Write(p)
}

func (s *sharedText) String() string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.text.String()
}

func follow(t *testing.T, flags string) *following {
	ctx, stop := context.WithCancel(t.Context())
	f := &following{t: t, stop: stop, exit: make(chan int, 1)}
	a := newApp(ui.Streams{In: strings.NewReader(""), Out: &f.out, Err: &f.err}, func(string) string { return "" }, time.Now)
	go func() {
		f.exit <- a.execute(ctx, commandWords("records read --follow -o json --topic orders --settings "+os.DevNull+flags))
	}()
	return f
}

func (f *following) await(text string) {
	f.t.Helper()
	for began := time.Now(); !strings.Contains(f.out.String()+f.err.String(), text); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			f.t.Fatalf("--follow has not printed %s:\n%s%s", text, &f.out, &f.err)
		}
	}
}

// requireEnd waits for the command to end well, having printed just these values.
func (f *following) requireEnd(values string) {
	f.t.Helper()
	exit, got := <-f.exit, ""
	for _, r := range storetest.JSONLines[struct{ Value string }](f.t, []byte(f.out.String())) {
		got += r.Value
	}
	if exit != exitDone || got != values {
		f.t.Errorf("--follow exits %d and prints %q, want %q:\n%s", exit, got, values, &f.err)
	}
}

func TestFollow(t *testing.T) {
	t.Run("on disk", func(t *testing.T) {
		t.Parallel()
		checkFollow(t, " --log-dir "+filepath.Join(t.TempDir(), "data"))
	})
	t.Run("live", func(t *testing.T) {
		checkFollow(t, " --bootstrap-server "+newFakeCluster(t).ListenAddrs()[0])
	})
}

func checkFollow(t *testing.T, target string) {
	produce := func(values string) {
		input := filepath.Join(t.TempDir(), "input")
		storetest.Must(t, os.WriteFile(input, []byte(strings.Join(strings.Split(values, ""), "\n")+"\n"), 0o644))
		kdirOutput(t, exitDone, "records append --topic orders "+input+target)
	}
	kdirOutput(t, exitDone, "topics create --topic orders --partitions 1"+target)
	produce("abc")
	all, tail, bounded := follow(t, target), follow(t, target+" --tail 1"), follow(t, target+" --offset 1 --to-offset 3")
	all.await(`"value":"c"`)
	tail.await(`"value":"c"`)
	produce("de")
	bounded.requireEnd("bcd")
	tail.await(`"value":"e"`)
	tail.stop()
	tail.requireEnd("cde")

	all.await(`"value":"e"`)
	kdirOutput(t, exitDone, "topics delete --topic orders --yes"+target)
	kdirOutput(t, exitDone, "topics create --topic orders --partitions 1"+target)
	produce("x")
	all.await("orders-0 was deleted and made again")
	all.await(`"value":"x"`)
	all.stop()
	all.requireEnd("abcdex")
}

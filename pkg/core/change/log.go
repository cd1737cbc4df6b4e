package change

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"kdir/pkg/base/failure"
	"kdir/store/secret"
)

// logVersion is on every line. Lines of version 1 have neither it nor a run id, and are not enclosed by a begin and an end line.
const logVersion = 2

// Log is an audit log: for each run a line with what it intends, a line for each
// change that it made, and a line for its end. A begin without an end is a run that was killed.
type Log struct {
	path string
	file *os.File
	id   string
	// unwritten are lines that the file has not taken yet.
	unwritten *bytes.Buffer
}

// Run says who made some changes, and where.
type Run struct {
	Time            time.Time `json:"time"`
	User            string    `json:"user"`
	Command         string    `json:"command"`
	LogDirs         []string  `json:"log_dirs,omitempty"`
	BootstrapServer string    `json:"bootstrap_server,omitempty"`
	Target          string    `json:"target,omitempty"`
}

type line struct {
	Run
	Change
	Version int      `json:"version"`
	RunID   string   `json:"run_id"`
	Planned []intent `json:"planned,omitempty"`
	Error   string   `json:"error,omitempty"`
}

// intent is a change that is yet to be made. It has no action, so that no script mistakes it for a completed change.
type intent struct {
	Will      string   `json:"will"`
	Topic     string   `json:"topic,omitempty"`
	Partition *int32   `json:"partition,omitempty"`
	Path      string   `json:"path,omitempty"`
	Offsets   *Offsets `json:"offsets,omitempty"`
	Detail    string   `json:"detail,omitempty"`
}

// OpenLog opens an audit log for appending, and creates it if need be. On a full disk, the file is not written until End.
func OpenLog(path string) (*Log, error) {
	l := &Log{path: path, id: rand.Text(), unwritten: &bytes.Buffer{}}
	return l, l.beforeChanges(l.open())
}

func (l *Log) open() (err error) {
	if l.file == nil {
		l.file, err = os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	}
	return err
}

// Begin records what a run is about to do.
func (l *Log) Begin(run Run, planned []Change) error {
	begin := line{Run: run, Change: Change{Action: "begin_run"}}
	for _, c := range planned {
		begin.Planned = append(begin.Planned,
			intent{strings.ReplaceAll(c.Action, "_", " "), c.Topic, c.Partition, c.Path, c.Offsets, c.Detail})
	}
	l.add(begin)
	return l.beforeChanges(l.flush())
}

// beforeChanges ignores a full disk, since the run may be what frees space on it.
func (l *Log) beforeChanges(err error) error {
	if err == nil || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return nil
	}
	return fmt.Errorf("audit log: %s; nothing was changed, so fix --audit-log and run again", err.Error())
}

// End records the changes that were made, and what the run failed with, if it did.
func (l *Log) End(run Run, changes []Change, failed error) error {
	l.addChanges(run, changes)
	end := line{Run: run, Change: Change{Action: "end_run"}}
	if failed != nil {
		end.Error = secret.HideInMessage(failure.Text(failed))
	}
	l.add(end)
	return l.afterChanges()
}

func (l *Log) addChanges(run Run, changes []Change) {
	for _, change := range changes {
		l.add(line{Run: run, Change: change})
	}
}

// afterChanges keeps the cause as text, so that a broken pipe here is never mistaken for a closed standard output.
func (l *Log) afterChanges() error {
	if err := l.flush(); err != nil {
		return fmt.Errorf("the changes were made, but the audit log lacks them: %s. Its missing lines are:\n%s", err.Error(),
			l.unwritten)
	}
	return nil
}

func (l *Log) add(entry line) {
	entry.Version, entry.RunID = logVersion, l.id
	encoder := json.NewEncoder(l.unwritten)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(entry) // plain values into memory
}

// flush makes one write, so that runs which share a log do not interleave.
func (l *Log) flush() error {
	if err := l.open(); err != nil {
		return err
	}
	_, err := l.unwritten.WriteTo(l.file)
	if err == nil {
		err = l.file.Sync()
	}
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.ENOTSUP) {
		return nil // a pipe or a terminal cannot be synced, and need not be
	}
	return err
}

// Close closes the log.
func (l *Log) Close() error {
	if l.file == nil {
		return nil
	}
	return l.file.Close()
}

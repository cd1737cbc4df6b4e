package change

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// Log is an audit log: one JSON line for each change.
type Log struct {
	file *os.File
}

// OpenLog opens an audit log for appending, and creates it if need be.
func OpenLog(path string) (*Log, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return nil, fmt.Errorf("audit log: %w; nothing was changed, so mend --audit-log and run again", err)
	}
	return &Log{file}, nil
}

// Run says who made some changes, and where.
type Run struct {
	Time            time.Time `json:"time"`
	User            string    `json:"user"`
	Command         string    `json:"command"`
	LogDirs         []string  `json:"log_dirs,omitempty"`
	BootstrapServer string    `json:"bootstrap_server,omitempty"`
}

// Append records changes in one write, so that runs which share a log do not interleave.
func (l *Log) Append(run Run, changes []Change) error {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false)
	for _, change := range changes {
		if err := encoder.Encode(struct {
			Run
			Change
		}{run, change}); err != nil {
			return err
		}
	}
	_, err := l.file.Write(lines.Bytes())
	if err == nil {
		err = l.file.Sync()
	}
	// A pipe or a terminal cannot be synced, and need not be.
	if err != nil && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, syscall.ENOTSUP) {
		return fmt.Errorf("the changes were made, but the audit log lacks them: %w", err)
	}
	return nil
}

// Close closes the log.
func (l *Log) Close() error {
	return l.file.Close()
}

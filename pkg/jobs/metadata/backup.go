package metadata

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/store"
	"kdir/store/kraft"
)

// A backup is two lines of text, and then a Survivor as gzipped JSON:
//
//	kdir metadata backup 1
//	sha256 <64 hex digits, of all that follows this line>
const (
	backupMagic   = "kdir metadata backup "
	backupVersion = 1
	// maxBackupBytes, unpacked, is room for millions of partitions.
	maxBackupBytes = 2 << 30
)

func checksumLine(body []byte) []byte { return fmt.Appendf(nil, "sha256 %x", sha256.Sum256(body)) }

func (s *Survivor) encode() ([]byte, error) {
	if s.Copy != nil {
		s.Copy.Records = s.Copy.state.Values()
	}
	var body bytes.Buffer
	zipper := gzip.NewWriter(&body)
	if err := errors.Join(json.NewEncoder(zipper).Encode(s), zipper.Close()); err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, "%s%d\n%s\n%s", backupMagic, backupVersion, checksumLine(body.Bytes()), body.Bytes()), nil
}

var errNotBackup = errors.New("it is not a file that kdir metadata backup wrote")

func decode(data []byte) (*Survivor, error) {
	data, isBackup := bytes.CutPrefix(data, []byte(backupMagic))
	if !isBackup {
		return nil, errNotBackup
	}
	version, data, _ := bytes.Cut(data, []byte("\n"))
	checksum, body, _ := bytes.Cut(data, []byte("\n"))
	if number, _ := strconv.Atoi(string(version)); number > backupVersion {
		return nil, fmt.Errorf("its format has version %d, and this kdir reads up to %d; use a newer kdir", number, backupVersion)
	}
	if string(version) != strconv.Itoa(backupVersion) || !bytes.Equal(checksum, checksumLine(body)) {
		return nil, errors.New("it is cut short or altered: its checksum does not match; use another backup")
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	s := &Survivor{}
	if err := json.NewDecoder(io.LimitReader(unzipped, maxBackupBytes)).Decode(s); err != nil {
		return nil, err
	}
	if s.Copy != nil {
		return s, s.Copy.replay()
	}
	return s, nil
}

func (c *Copy) replay() error {
	c.state = kraft.NewState()
	for _, value := range c.Records {
		if err := c.state.ApplyValue(value); err != nil {
			return err
		}
	}
	c.Records = nil
	return nil
}

// isBackupFile looks only at the first bytes.
func isBackupFile(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, len(backupMagic))
	_, err = io.ReadFull(file, start)
	return err == nil && string(start) == backupMagic
}

// loadBackup reads a backup, and checks all of it.
func loadBackup(path string) (*Survivor, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxBackupBytes {
		return nil, fmt.Errorf("%s cannot be used: %w", path, errNotBackup)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	s, err := decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be used: %w", path, err)
	}
	s.source = path
	return s, nil
}

// Saved is the result of a backup.
type Saved struct {
	Path       string          `json:"path"`
	Bytes      int64           `json:"size_bytes"`
	ClusterID  string          `json:"cluster_id"`
	NodeID     int32           `json:"node_id"`
	End        *store.LogPoint `json:"end"` // nil without metadata
	Topics     int             `json:"topics"`
	Partitions int             `json:"partitions"`

	dryRun bool
}

// Save writes the survivor's backup, unless dryRun is set.
func (s *Survivor) Save(node *store.Node, path string, dryRun bool) (*Saved, error) {
	switch {
	case path == "" || path == "-":
		return nil, failure.Invalid("--to takes a file, as the backup holds credentials")
	case node.Holds(path):
		return nil, failure.Invalid("%s is inside a log dir, and would be lost with it; choose another place", path)
	case s.Copy == nil && s.replicaCount() == 0:
		return nil, fmt.Errorf("there is nothing to save: the node has no partition, and %w", s.copyErr)
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return nil, err
	}
	if err := errors.Join(s.checkKnown(), s.checkReplaces(path)); err != nil {
		return nil, err
	}
	data, err := s.encode()
	if err == nil && !dryRun {
		err = node.SaveSecret(path, data)
	}
	if err != nil {
		return nil, err
	}
	saved := &Saved{
		Path:       path,
		Bytes:      int64(len(data)),
		ClusterID:  s.ClusterID,
		NodeID:     s.NodeID,
		Partitions: s.replicaCount(),
		dryRun:     dryRun,
	}
	if s.Copy != nil {
		saved.End, saved.Topics = &s.Copy.End, len(s.Copy.state.Topics)
	}
	return saved, nil
}

// checkReplaces keeps cron from overwriting the last good backup after the metadata is lost.
func (s *Survivor) checkReplaces(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && info.Mode().IsRegular() && info.Size() == 0:
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return failure.Invalid("%s is not a regular file; --to takes the name of the file to write", path)
	}
	old, err := loadBackup(path)
	switch {
	case err != nil:
		return fmt.Errorf("it was not replaced, as %w", err)
	case old.ClusterID != s.ClusterID || old.NodeID != s.NodeID:
		return fmt.Errorf("%s is the backup of node %d of cluster %s, so it was not replaced; choose another file", path,
			old.NodeID, old.ClusterID)
	case old.Copy != nil && (s.Copy == nil || s.Copy.End.Compare(old.Copy.End) < 0 || s.Copy.knowsNoTopicOf(old.Copy)):
		return fmt.Errorf(
			"%s holds metadata that the node no longer has, so it was not replaced; keep it, and choose another file",
			path,
		)
	}
	return nil
}

// knowsNoTopicOf reports whether the copy knows none of the other copy's topics, as after the controllers were formatted again.
func (c *Copy) knowsNoTopicOf(other *Copy) bool {
	knows := c.knownIDs()
	for _, topic := range other.state.Topics {
		if knows[topic.ID] {
			return false
		}
	}
	return len(other.state.Topics) > 0
}

func (c *Copy) knownIDs() map[kraft.UUID]bool {
	ids := map[kraft.UUID]bool{}
	for _, topic := range c.state.Topics {
		ids[topic.ID] = true
	}
	for _, id := range c.Removed {
		ids[id] = true
	}
	return ids
}

// Gaps says what a backup of the survivor lacks. A node that is known to have no metadata log lacks nothing.
func (s *Survivor) Gaps() error {
	var gaps failure.List
	switch {
	case s.Copy != nil && s.Copy.Damage != "":
		gaps.Add(
			fmt.Errorf("the metadata is saved whole up to offset %d, and from there on as far as it is legible: %s",
				s.Copy.End.Offset, s.Copy.Damage),
		)
	case s.Copy == nil && !s.ZooKeeper && (!s.AllDirs || !store.IsMetadataAbsent(s.copyErr)):
		gaps.Add(fmt.Errorf("no whole copy of the metadata is saved, only the inventory of the partitions: %w", s.copyErr))
	}
	for _, d := range s.Dirs {
		for _, r := range d.Replicas {
			if r.Problem != "" {
				gaps.Add(errors.New(r.Problem))
			}
		}
	}
	return gaps.Err()
}

// Print implements ui.Result.
func (s *Saved) Print(page *ui.Page) {
	page.Planned = s.dryRun
	page.Line("%s node %d of cluster %s to %s (%s).", page.Tense("Saved", "Would save"), s.NodeID, s.ClusterID, s.Path,
		units.FormatSize(s.Bytes))
	if s.End == nil {
		page.Styled(ui.Caution, "It holds no metadata, only the inventory of %s.", ui.Count(s.Partitions, "partition"))
		return
	}
	page.Line("It holds %s as of %s, and the inventory of %s.", ui.Count(s.Topics, "topic"), pointText(*s.End),
		ui.Count(s.Partitions, "partition"))
}

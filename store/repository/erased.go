package repository

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kdir/store/kraft"
	"kdir/store/record"
)

// LogID names a partition of one topic, and not of another topic with the same name.
type LogID struct {
	Topic     string     `json:"topic"`
	TopicID   kraft.UUID `json:"topic_id"`
	Partition int32      `json:"partition"`
}

// Compare orders logs by topic, topic id and partition.
func (l LogID) Compare(other LogID) int {
	return cmp.Or(
		cmp.Compare(l.Topic, other.Topic),
		slices.Compare(l.TopicID[:], other.TopicID[:]),
		cmp.Compare(l.Partition, other.Partition),
	)
}

// ErasedLog is the records that were erased from the copies of one log.
type ErasedLog struct {
	LogID
	Ranges record.ErasedRanges `json:"ranges"`
}

// erasedList is what erases have taken out of a repository. Runs leave those records out, so that a source
// which still has them does not bring them back.
type erasedList map[LogID]record.ErasedRanges

// erasedFile is the stored form of an erasedList.
type erasedFile struct {
	Version int         `json:"version"`
	Logs    []ErasedLog `json:"partitions"`
}

func (l erasedList) add(logs []ErasedLog) {
	for _, log := range logs {
		l[log.LogID] = slices.Concat(l[log.LogID], log.Ranges).Ordered()
	}
}

func (l erasedList) logs() (logs []ErasedLog) {
	for _, log := range slices.SortedFunc(maps.Keys(l), LogID.Compare) {
		logs = append(logs, ErasedLog{log, l[log]})
	}
	return logs
}

// loadErased returns all that the files list, the names of those files, and the damage of the others.
func (r *Repository) loadErased(ctx context.Context) (list erasedList, names []string, damage []error, _ error) {
	files, err := r.storage.List(ctx, erasedDir)
	if err != nil {
		return nil, nil, nil, err
	}
	list = erasedList{}
	for _, f := range files {
		writer, rest, ok := parseName(f.Name)
		if !ok || !strings.HasSuffix(rest, zippedSuffix) {
			continue
		}
		switch logs, err := r.loadErasedFile(ctx, writer, f); {
		case err == nil:
			list.add(logs)
			names = append(names, f.Name)
		case IsDamage(err):
			damage = append(damage, err)
		case !isMissing(err): // or else a later file has taken its place
			return nil, nil, nil, err
		}
	}
	return list, names, damage, nil
}

func (r *Repository) loadErasedFile(ctx context.Context, writer id, f File) ([]ErasedLog, error) {
	content, err := r.readWhole(ctx, f)
	if err != nil {
		return nil, err
	}
	if zippedName(erasedDir, writer, content) != f.Name {
		return nil, r.damage(f.Name, problemChecksum)
	}
	logs, err := parseErased(content)
	if err != nil {
		return nil, r.damage(f.Name, "cannot be used: "+err.Error())
	}
	return logs, nil
}

func parseErased(content []byte) ([]ErasedLog, error) {
	var file erasedFile
	if err := unzipJSON(content, maxSnapshotBytes, &file); err != nil {
		return nil, err
	}
	if file.Version != version {
		return nil, fmt.Errorf("it has version %d, and this kdir reads version %d", file.Version, version)
	}
	for _, log := range file.Logs {
		if slices.ContainsFunc(log.Ranges, func(r record.ErasedRange) bool { return r.First < 0 || r.End <= r.First }) {
			return nil, fmt.Errorf("a range of %.80q is invalid", log.Topic)
		}
	}
	return file.Logs, nil
}

// Erased returns the records of a log that were erased from the repository.
func (run *Run) Erased(log LogID) record.ErasedRanges {
	withoutID := LogID{Topic: log.Topic, Partition: log.Partition} // the topic may have got its id since
	return slices.Concat(run.erased[log], run.erased[withoutID]).Ordered()
}

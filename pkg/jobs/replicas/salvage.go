package replicas

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/payload"
	"kdir/store"
	"kdir/store/record"
)

// Salvage is what was saved of the records that diverged replicas would truncate.
type Salvage struct {
	File    string `json:"file"`
	Records int64  `json:"records"`
	// LeftOut counts those that must not be sent again: of aborted or open
	// transactions, or of Kafka's own topics.
	LeftOut int64 `json:"left_out"`
}

// CheckSalvageFile refuses a file in one of the nodes' dirs, and one that exists:
// it may be the only copy of an earlier salvage.
func CheckSalvageFile(nodes store.Cluster, path string) error {
	if slices.ContainsFunc(nodes, func(node *store.Node) bool { return node.Holds(path) }) {
		return failure.Invalid("--salvage: %s is inside a log dir, which is the broker's; name a file elsewhere", path)
	}
	switch _, err := os.Lstat(path); {
	case path == "":
		return failure.Invalid("--salvage is empty; name a new file")
	case err == nil:
		return failure.Invalid("--salvage: %q exists; name a new file", path)
	case !errors.Is(err, fs.ErrNotExist):
		return failure.Invalid("--salvage: %w", err)
	}
	return nil
}

// Salvage writes the records to a new file, as `records read -o json` does. If
// some cannot be read, the file still gets the others.
func (c *Comparison) Salvage(ctx context.Context, path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("--salvage: %w", err)
	}
	c.Salvaged = &Salvage{File: path}
	out := bufio.NewWriterSize(file, 256<<10)
	for _, p := range c.Partitions {
		wanted := !store.IsInternal(p.Topic) || c.filter.NamesLiterally(p.Topic)
		err = errors.Join(err, c.Salvaged.add(ctx, out, p, wanted))
	}
	if err := errors.Join(err, out.Flush(), file.Sync(), file.Close()); err != nil {
		return fmt.Errorf("%s is incomplete: %w", path, err)
	}
	return nil
}

func (s *Salvage) add(ctx context.Context, out *bufio.Writer, p *Partition, wanted bool) (failures error) {
	// An epoch and an offset name one record, so what two replicas share is written once.
	doneBelow := map[int32]record.Offset{}
	appendLine := payload.JSONLiner(p.TopicPartition, payload.Text)
	for _, replica := range p.truncating() {
		if replica.log == nil {
			failures = errors.Join(
				failures,
				fmt.Errorf("%s holds no records; to save those of %s, run this on that node's host, with its log dir",
					replica.Dir, p.TopicPartition),
			)
			continue
		}
		outcomes, err := replica.log.outcomes(ctx)
		failures = errors.Join(
			failures,
			err,
			eachRecord(ctx, replica.log, *replica.TruncatesTo, func(batch *record.Batch, r *record.Record) error {
				if r.Offset < doneBelow[batch.LeaderEpoch] {
					return nil
				}
				doneBelow[batch.LeaderEpoch] = r.Offset + 1
				if !wanted || !outcomes.Committed(batch) || batch.Transactional && err != nil {
					s.LeftOut++
					return nil
				}
				s.Records++
				_, err := out.Write(appendLine(out.AvailableBuffer(), r))
				return err
			}),
		)
	}
	return failures
}

package erase

import (
	"context"
	"slices"

	"kdir/pkg/jobs/records"
	"kdir/store"
)

// This file finds the records outside a log: in the other files of its directory, and in directories that are not served.

func leftoversOf(node *store.Node) (dirs []*store.Partition) {
	for _, d := range node.Dirs {
		dirs = append(dirs, d.Leftovers...)
	}
	return dirs
}

// partitionsIn returns the partitions whose records a leftover directory may hold.
func (p *Plan) partitionsIn(dir *store.Partition) []store.TopicPartition {
	if dir.Topic == store.StagingTopic {
		staged, err := dir.Staged()
		if !dir.Vanished(err) {
			p.gaps.Add(err)
		}
		return staged
	}
	if at := slices.IndexFunc(p.view.Filter.Topics, dir.MayBeOf); at >= 0 {
		return []store.TopicPartition{{Topic: p.view.Filter.Topics[at], Partition: dir.Partition}}
	}
	return []store.TopicPartition{dir.TopicPartition}
}

// inLeftover treats a directory as a log, since it may be brought back. Only one that the broker would remove can go whole.
func (s *search) inLeftover(ctx context.Context, dir *store.Partition) (*Copy, error) {
	whole := &Copy{TopicPartition: dir.TopicPartition, Path: dir.Path, Role: dir.Role, dir: dir}
	if dir.Topic == store.StagingTopic {
		whole.Removed = []File{
			{Path: dir.Path, Reason: "an interrupted restore has staged the topic there, and would do so anew"},
		}
		return whole, nil
	}
	found, err := s.inDirectory(ctx, dir)
	if dir.Role == store.Deleting && store.IsDamage(err) {
		whole.Removed = []File{{Path: dir.Path, Reason: "it is marked for deletion, and too damaged to search"}}
		return whole, nil
	}
	return found, err
}

var kindsOfLeftover = map[store.Content]string{
	store.DebrisOfLog:   "it is no longer part of the log",
	store.SavedByRepair: "a repair saved it",
	store.NotKafkas:     "it is not Kafka's",
}

func (s *search) inOtherFiles(c *Copy) error {
	for _, f := range c.log.Files {
		content := c.log.ContentOf(f)
		kind, isLeftover := kindsOfLeftover[content]
		if !isLeftover {
			continue
		}
		doubt, err := s.inFile(c.TopicPartition, f)
		if c.dir.Vanished(err) || err == nil && doubt == "" {
			continue
		} else if err != nil {
			return err
		}
		file := File{Path: f.Path(), Bytes: f.Size(), Reason: kind + ", and " + doubt}
		if content == store.NotKafkas {
			c.Foreign = append(c.Foreign, file)
		} else {
			c.Removed, c.leftovers = append(c.Removed, file), append(c.leftovers, f)
		}
	}
	return nil
}

// inFile says why a file may hold a matching record, or returns "". It ignores CRCs, as a bad one hides no byte.
func (s *search) inFile(tp store.TopicPartition, f *store.File) (doubt string, _ error) {
	const holds, unreadable = "it holds matching records", "kdir cannot search all of it"
	if f.IsDir() {
		return unreadable, nil
	}
	selector := s.selectors[0]
	for b, err := range f.Batches(0, store.Unchecked) {
		if store.IsDamage(err) {
			return unreadable, nil
		} else if err != nil {
			return "", err
		}
		// Records goes by the header, which may be the damaged part.
		read := selector.Records
		if b.CheckCRC() != nil {
			read = selector.Decoder.Records
		}
		all, err := read(b)
		if err != nil {
			doubt = unreadable
		}
		for i := range all {
			switch selector.Examine(tp, &all[i]) {
			case records.Selected:
				return holds, nil
			case records.Unexamined:
				doubt = unreadable
			}
		}
		if err := selector.Err(); err != nil {
			return "", err
		}
	}
	return doubt, nil
}

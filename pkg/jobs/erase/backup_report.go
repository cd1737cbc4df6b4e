package erase

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/repository"
)

// BackupPlan is what a run would erase from a backup or, from Apply, what it did.
type BackupPlan struct {
	Path string `json:"path"`
	// Erased counts each record once, however many snapshots hold it.
	Erased     int64              `json:"erased"`
	Partitions []*BackupPartition `json:"partitions"`
	// Snapshots hold one of the records. They keep their ids.
	Snapshots []string `json:"snapshots"`
	// The deleted files hold one of the records, or bytes that no snapshot needs.
	DeletedFiles int   `json:"deleted_files"`
	DeletedBytes int64 `json:"deleted_bytes"`
	// Remaining are sentences on where the bytes may remain.
	Remaining []string `json:"remaining"`

	search          *backupSearch
	stop            context.CancelFunc
	erasure         *repository.Erasure
	uncovered       map[repository.LogID]*Uncovered
	applied, failed bool
}

// BackupPartition is what all snapshots hold of one partition. A topic that was made again has another id.
type BackupPartition struct {
	store.TopicPartition
	TopicID kraft.UUID `json:"topic_id"`
	Matches
}

// remainders says where the bytes may stay after the run.
func (p *BackupPlan) remainders() (sentences []string) {
	add := func(format string, args ...any) { sentences = append(sentences, fmt.Sprintf(format, args...)) }
	e := p.erasure
	if len(e.Running) > 0 {
		add("The bytes remain while the backup run %s is at work, since it may need the old files. "+
			"Run this again when it has ended. A run that was killed counts for an hour.", ui.List(e.Running, maxNamed))
	}
	const expire = "Delete the noncurrent versions under %s with the store's own tools, or let a lifecycle rule expire them."
	switch v := e.Versions; {
	case v.Err != nil:
		add("The bytes may remain: it is unknown whether the bucket keeps versions of deleted files. "+
			"Allow s3:GetBucketVersioning and s3:ListBucketVersions, and run this again: %s.", failure.Text(v.Err))
	case v.Earlier > 0:
		add("The bytes remain in the versioned bucket, if they are in any of the %s that it keeps. "+expire,
			ui.Count(v.Earlier, "deleted data file"), p.Path)
	case v.Kept && !p.applied && e.Files > 0:
		add("The bytes would remain, since the bucket is versioned and keeps deleted files. "+expire, p.Path)
	}
	for _, damage := range e.Damaged {
		add("Not erased: %s, so it cannot be searched. Put it back from another copy, or delete it.", damage)
	}
	for _, file := range e.Foreign {
		add("Not erased: %s/%s is in no snapshot, and may not be kdir's. Remove it, or move it elsewhere.", p.Path, file)
	}
	for _, log := range slices.SortedFunc(maps.Keys(p.search.unexamined), repository.LogID.Compare) {
		add("Not erased: records of %s, from offset %d, which --where fails on or cannot decode.",
			partitionOf(log), p.search.unexamined[log].FirstOffset)
	}
	return sentences
}

// Loss implements change.Plan. The records are in no log, so no group can be reading them.
func (p *BackupPlan) Loss() (loss change.Loss) {
	if p.Erased > 0 {
		loss.Risks = append(loss.Risks, fmt.Sprintf("%s permanently loses %s, in %s, and later backups leave them out.",
			p.Path, ui.Count(p.Erased, "record"), ui.Count(len(p.Snapshots), "snapshot")))
	} else if len(p.erasure.Running) > 0 {
		loss.Risks = append(loss.Risks,
			fmt.Sprintf("%s permanently loses any matching records that a running backup adds.", p.Path))
	}
	loss.Risks = append(loss.Risks, p.uncoverings()...)
	return loss
}

func (p *BackupPlan) uncoverings() (sentences []string) {
	for _, part := range p.Partitions {
		if part.Uncovered != nil {
			sentences = append(sentences, part.Uncovered.sentence("the newest copy of "+part.String()))
		}
	}
	return sentences
}

// Verdict implements change.Plan.
func (p *BackupPlan) Verdict() error {
	if len(p.Remaining) == 0 {
		return nil
	}
	return ui.Recap{Summary: "the bytes may remain in " + p.Path, Reason: p.Remaining[0]}
}

// Changes implements change.Report.
func (p *BackupPlan) Changes() (changes []change.Change) {
	for _, part := range p.Partitions {
		for i, r := range part.Offsets {
			changes = append(changes, change.Change{
				Action: "erase_records", Topic: part.Topic, Partition: &part.Partition, Path: p.Path,
				Offsets: &part.Offsets[i].Offsets, Detail: ui.Count(r.Records, "record"),
			})
		}
	}
	if p.DeletedFiles > 0 {
		changes = append(changes, change.Change{
			Action: "delete_backup_files", Path: p.Path, Bytes: p.DeletedBytes, Detail: ui.Count(p.DeletedFiles, "file"),
		})
	}
	return changes
}

// Print implements ui.Result.
func (p *BackupPlan) Print(page *ui.Page) {
	rows := slices.DeleteFunc(slices.Clone(p.Partitions), func(part *BackupPartition) bool { return part.Erased == 0 })
	table := ui.NewTable(ui.Left("PARTITION"), ui.Right("RECORDS"), ui.Left("OFFSETS"))
	ui.FirstRows(page, rows, table, func(part *BackupPartition) []string {
		return []string{part.String(), units.FormatCount(part.Erased), part.Offsets.String()}
	})
	if p.Erased > 0 {
		page.Line("%s %s from %s of %s. Each snapshot keeps its id, and every other record its offset.",
			page.Tense("Erased", "Would erase"), ui.Count(p.Erased, "record"), ui.Count(len(p.Snapshots), "snapshot"), p.Path)
	} else if len(p.Remaining) == 0 && !p.failed {
		page.Line("No snapshot of %s holds a matching record.", p.Path)
	}
	if p.DeletedFiles > 0 {
		page.Line("%s %s (%s) that held the records, or bytes that no snapshot needs.",
			page.Tense("Deleted", "Would delete"), ui.Count(p.DeletedFiles, "old file"), units.FormatSize(p.DeletedBytes))
	}
	page.Break()
	printSome(page, p.uncoverings())
	printSome(page, p.Remaining)
	if p.Erased > 0 {
		page.Line("Only this backup changes. Erase on the brokers, and in any copy of the backup, too.")
	}
}

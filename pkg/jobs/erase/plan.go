// Package erase removes single records from a node's files, so that none of the files holds their bytes.
//
// Planning reads the selected logs once, and leaves a bit for each record that matches. Applying replaces each segment
// that has one, as compaction does. Every batch keeps its header, even with no record left, so offsets, sequence numbers
// and transactions stay as they were, and replicas that were erased one after another are identical.
//
// Nothing here may print or return a record's bytes, or the text of a filter.
package erase

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/rewrite"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/records"
	"kdir/store"
	"kdir/store/record"
)

// Options say what to erase.
type Options struct {
	// Query has passed its CheckRepeatable.
	Query   records.Query
	Workers int

	chunkBytes int // 0 for the default
}

// Plan is what a run would erase or, from Apply, what it did.
type Plan struct {
	// Erased counts the records in the node's logs. Without a node it counts those of each partition's fullest replica.
	Erased int64 `json:"erased"`
	// Partitions are, on a node, only those with something to report.
	Partitions []*Partition `json:"partitions"`
	// Leftovers are the directories with matches that the broker does not serve: deleted, stray, or half moved.
	Leftovers []*Copy      `json:"leftovers"`
	Skipped   change.Skips `json:"skipped"`
	// BrokersHolding serve matching records, and BrokersUnknown have a replica that was not read. The node is in neither.
	BrokersHolding []int32 `json:"brokers_holding"`
	BrokersUnknown []int32 `json:"brokers_unknown"`
	// NextSteps are sentences.
	NextSteps []string `json:"next_steps"`

	view    *view.View
	guard   *removal.Guard
	options Options
	// gaps say what could not be searched at all.
	gaps view.Gaps
}

// Partition is what was found of one partition, on the node and elsewhere.
type Partition struct {
	// Copy has no Path if the partition's log is not on the node, or there is no node.
	Copy
	// Remote is set if the topic is tiered.
	Remote *Remote `json:"remote_not_erased,omitempty"`
	// Replicas are those on other brokers.
	Replicas []*Replica `json:"replicas"`
	// WillFetch counts the matching records that the node lacks, and copies from the leader once it starts.
	WillFetch int64 `json:"will_fetch"`
}

// Remote is the part of a tiered partition that kdir cannot reach.
type Remote struct {
	// Offsets are only in remote storage, or null if none are. Later ones may be there too.
	Offsets *change.Offsets `json:"offsets"`
}

// Copy is one directory of a partition.
type Copy struct {
	store.TopicPartition
	Path string     `json:"path,omitempty"`
	Role store.Role `json:"role,omitempty"`
	Matches
	// Hidden counts those of Erased that lie below the log start.
	Hidden int64 `json:"below_log_start"`
	// Segments are rewritten, and had SegmentBytes.
	Segments     int   `json:"rewritten_segments"`
	SegmentBytes int64 `json:"rewritten_bytes"`
	// Removed go whole, and Foreign are files that kdir leaves to the user.
	Removed []File `json:"removed_files"`
	Foreign []File `json:"foreign_files"`
	// TornBytes are a half-written batch at the end of the log, which is cut.
	TornBytes int64 `json:"torn_bytes"`

	dir       *store.Partition
	log       *store.Log // nil if the directory goes whole
	segments  []*segment
	leftovers []*store.File
	// unfinished is set if an interrupted run, or the cleaner, has left a segment half replaced.
	unfinished bool
	// joinsStart is set if the log begins with an emptiedStart. A plan knows only that of an interrupted run.
	joinsStart bool
	// expiring are the segments that only erased records have kept from retention.
	expiring []record.Offset
}

// Matches is what a query finds in one copy of a partition.
type Matches struct {
	Erased  int64  `json:"erased"`
	Offsets Ranges `json:"offsets"`
	// Unexamined are the records on which --where could not decide. They stay.
	Unexamined Sample `json:"unexamined,omitzero"`
	// Uncovered is set if older values become their keys' newest.
	Uncovered *Uncovered `json:"uncovered,omitempty"`
}

// File is a file or a directory outside a log that holds matching records, or may.
type File struct {
	Path   string `json:"path"`
	Bytes  int64  `json:"size_bytes"`
	Reason string `json:"reason"`
}

// Decide searches the node's files, and the replicas of a running cluster. It writes nothing.
func Decide(ctx context.Context, v *view.View, guard *removal.Guard, options Options) (*Plan, error) {
	if err := cmp.Or(checkSelection(v, options.Query), guard.Check()); err != nil {
		return nil, err
	}
	options.Workers, options.chunkBytes = max(options.Workers, 1), cmp.Or(options.chunkBytes, rewrite.ChunkBytes)
	p := &Plan{view: v, guard: guard, options: options}
	selected, err := p.selectPartitions(ctx)
	if err := cmp.Or(err, checkOffsetsFit(options.Query, v.Filter, selected)); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := newSearch(ctx, p)
	for _, tp := range selected {
		p.Partitions = append(p.Partitions, &Partition{Copy: Copy{TopicPartition: tp}})
	}
	if v.Node() != nil {
		p.searchNode(ctx, s)
	}
	if err := cmp.Or(p.searchReplicas(ctx, s), s.err()); err != nil {
		return nil, err
	}
	if v.Node() != nil {
		p.Partitions = slices.DeleteFunc(p.Partitions, func(part *Partition) bool { return !part.notable() })
	}
	p.sumUp()
	return p, nil
}

func checkSelection(v *view.View, q records.Query) error {
	switch {
	case v.Filter.NamesLiterally(store.MetadataTopic):
		return failure.Invalid("no node starts on a metadata log that lacks a record; replace a leaked password instead")
	case !q.ByContent() && !q.HasEnd() && (v.Node() == nil || v.HasPeers()):
		return failure.Invalid(
			"the range has no end, so each replica would lose more than the last; add --to-offset or --to-time",
		)
	}
	return nil
}

// checkOffsetsFit refuses to apply offsets that were found in one partition to others that the user has not named.
func checkOffsetsFit(q records.Query, f filter.Filter, selected []store.TopicPartition) error {
	if q.ByOffsetAlone() && len(selected) > 1 && (len(f.Partitions) == 0 || !f.IsLiteral()) {
		return failure.Invalid(
			"the offsets are other records in each of %d partitions; name the topic in full, and pass --partition",
			len(selected),
		)
	}
	return nil
}

// isKafkasOwn reports whether brokers load their own state from a topic. No wildcard selects one.
func isKafkasOwn(topic string) bool {
	return store.IsInternal(topic) || topic == store.RemoteLogMetadataTopic
}

func (p *Plan) selects(tp store.TopicPartition) bool {
	f := p.view.Filter
	return f.Match(tp.Topic, tp.Partition) && (!isKafkasOwn(tp.Topic) || f.NamesLiterally(tp.Topic))
}

// selectPartitions also finds a topic that only other brokers have, and one that is deleted and still on disk.
func (p *Plan) selectPartitions(ctx context.Context) ([]store.TopicPartition, error) {
	all, err := p.assigned(ctx)
	if err != nil {
		return nil, err
	}
	if node := p.view.Node(); node != nil {
		for _, dir := range node.Partitions() {
			all = append(all, dir.TopicPartition)
		}
		for _, dir := range leftoversOf(node) {
			all = append(all, p.partitionsIn(dir)...)
		}
	}
	selected, err := filter.Apply(p.view.Filter, store.Distinct(all))
	return slices.DeleteFunc(selected, func(tp store.TopicPartition) bool { return !p.selects(tp) }), err
}

func (p *Plan) searchNode(ctx context.Context, s *search) {
	node := p.view.Node()
	p.gaps.Add(p.view.DirGaps()...)
	p.gaps.Add(node.CheckAllDirs())
	var total int64
	for _, part := range p.Partitions {
		if dir := node.Partition(part.TopicPartition); dir != nil {
			if log, err := dir.Log(); err == nil { // the search reports it
				total += log.Size()
			}
		}
	}
	s.progress = p.view.Progress.Start("Searching", total)
	defer s.progress.Done()
	for _, part := range p.Partitions {
		dir := node.Partition(part.TopicPartition)
		if dir == nil || s.err() != nil {
			continue
		}
		found, err := store.Reread(func() (*Copy, error) { return s.inDirectory(ctx, dir) })
		if err != nil {
			p.Skipped.Add(part.TopicPartition, err)
			continue
		}
		part.Copy, part.Remote = *found, remotePartOf(found.log)
		part.forgetIfUnchanged()
	}
	for _, dir := range leftoversOf(node) {
		if !slices.ContainsFunc(p.partitionsIn(dir), p.selects) || s.err() != nil {
			continue
		}
		if found, err := s.inLeftover(ctx, dir); err != nil && !dir.Vanished(err) {
			p.Skipped.Add(dir.TopicPartition, fmt.Errorf("its copy %s: %w", dir.Path, err))
		} else if err == nil && found.notable() {
			p.Leftovers = append(p.Leftovers, found)
		}
	}
}

func remotePartOf(log *store.Log) *Remote {
	if !log.Tiered() {
		return nil
	}
	start, _ := log.StartOffset() // the search has read both
	local, _ := log.LocalStartOffset()
	return &Remote{change.Span(start, local)}
}

// forgetIfUnchanged lets go of a listing, which would be most of a plan's memory.
func (c *Copy) forgetIfUnchanged() {
	if !c.writes() {
		c.log = nil
	}
}

func (c *Copy) writes() bool {
	return len(c.segments)+len(c.Removed) > 0 || c.TornBytes > 0 || c.unfinished || c.joinsStart
}

func (c *Copy) notable() bool { return c.writes() || len(c.Foreign) > 0 || c.Unexamined.Records > 0 }

func (part *Partition) notable() bool {
	return part.Copy.notable() || part.Remote != nil || slices.ContainsFunc(part.Replicas, (*Replica).notable)
}

// copies returns the node's directories that the plan reports on.
func (p *Plan) copies() (all []*Copy) {
	for _, part := range p.Partitions {
		if part.Path != "" {
			all = append(all, &part.Copy)
		}
	}
	return append(all, p.Leftovers...)
}

func (p *Plan) sumUp() {
	p.Erased, p.BrokersHolding, p.BrokersUnknown = 0, nil, nil
	for _, part := range p.Partitions {
		p.Erased += part.Erased
		for _, r := range part.Replicas {
			if r.Records > 0 {
				p.BrokersHolding = append(p.BrokersHolding, r.Broker)
			} else if r.Unknown != "" {
				p.BrokersUnknown = append(p.BrokersUnknown, r.Broker)
			}
		}
	}
	slices.Sort(p.BrokersHolding)
	slices.Sort(p.BrokersUnknown)
	p.BrokersHolding, p.BrokersUnknown = slices.Compact(p.BrokersHolding), slices.Compact(p.BrokersUnknown)
	p.BrokersUnknown = slices.DeleteFunc(p.BrokersUnknown, func(id int32) bool { return slices.Contains(p.BrokersHolding, id) })
	p.NextSteps = p.nextSteps()
}

// Loss implements change.Plan. No policy asks for any of it.
func (p *Plan) Loss() (loss change.Loss) {
	counts := map[string]int64{}
	for _, part := range p.Partitions {
		counts[part.Topic] += part.Erased
	}
	for _, c := range p.copies() {
		cause := "the filters select " + ui.Count(counts[c.Topic], "record")
		if c.Role != store.Current {
			cause = "the filters select them in the copy " + c.Path
		}
		for i, r := range c.Offsets {
			loss.Records = append(loss.Records,
				change.Lost{TopicPartition: c.TopicPartition, Offsets: &c.Offsets[i].Offsets, Cause: cause, AtMost: !r.exact()})
		}
		for _, f := range c.Removed {
			loss.Risks = append(loss.Risks, fmt.Sprintf("%s is removed whole: %s.", f.Path, f.Reason))
		}
		if c.Uncovered != nil {
			loss.Risks = append(loss.Risks, c.Uncovered.sentence(c.String()))
		}
		if len(c.expiring) > 0 {
			loss.Risks = append(loss.Risks, c.expiringSentence())
		}
		if c.Erased > 0 && isKafkasOwn(c.Topic) {
			loss.Risks = append(loss.Risks, fmt.Sprintf(
				"The brokers load their own state from %s, and go back to an earlier state without these records.", c.Topic))
		}
	}
	if len(loss.Records) > 0 && p.view.HasPeers() {
		loss.Risks = append(loss.Risks,
			"Only this node changes. The other replicas keep the records until they are erased there.")
	}
	return change.Join(loss)
}

// Verdict implements change.Plan. It fails if a matching record may stay where no later step of a rolling erase removes it.
func (p *Plan) Verdict() error {
	var problems failure.List
	problems.Add(p.Skipped.Err())
	if err := p.gaps.Err(); err != nil {
		problems.Add(fmt.Errorf("not everything was searched: %w", err))
	}
	if left := p.remainders(); len(left) > 0 {
		summary := "matching records may remain"
		if len(left) > 1 {
			summary += fmt.Sprintf(" in %d places", len(left))
		}
		problems.Add(ui.Recap{Summary: summary, Reason: left[0]})
	}
	return problems.Err()
}

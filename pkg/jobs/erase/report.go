package erase

import (
	"fmt"
	"path/filepath"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/store"
)

const maxNamed = 12

// Changes implements change.Report. Without a node they are those that the runs on the brokers would make.
func (p *Plan) Changes() (changes []change.Change) {
	copies := p.copies()
	for _, part := range p.Partitions {
		if p.view.Node() == nil {
			copies = append(copies, &part.Copy)
		}
	}
	for _, c := range copies {
		add := func(action, path string, offsets *change.Offsets, bytes int64, detail string) {
			changes = append(changes, change.Change{
				Action:    action,
				Topic:     c.Topic,
				Partition: &c.Partition,
				Path:      path,
				Offsets:   offsets,
				Bytes:     bytes,
				Detail:    detail,
			})
		}
		for i, r := range c.Offsets {
			add("erase_records", c.Path, &c.Offsets[i].Offsets, 0, ui.Count(r.Records, "record"))
		}
		for _, f := range c.Removed {
			add("remove_file", f.Path, nil, f.Bytes, f.Reason)
		}
		if c.TornBytes > 0 {
			add("cut_torn_tail", c.Path, nil, c.TornBytes, "")
		}
		if c.unfinished {
			add("finish_swap", c.Path, nil, 0, "")
		}
		if c.joinsStart {
			add("join_segments", c.Path, nil, 0, "")
		}
	}
	return changes
}

// Print implements ui.Result.
func (p *Plan) Print(page *ui.Page) {
	if p.view.Node() != nil {
		p.printNode(page)
	}
	p.printReplicas(page)
	page.Break()
	printSome(page, p.uncoverings())
	printSome(page, p.remainders())
	p.Skipped.Print(page)
	page.Break()
	for _, step := range p.NextSteps {
		page.Line("%s", step)
	}
	// A partition with one replica never lets its broker stop.
	replicated := p.view.HasPeers() ||
		slices.ContainsFunc(p.Partitions, func(part *Partition) bool { return len(part.Replicas) > 1 })
	if next, isNamed := p.nextBroker(); isNamed && replicated {
		page.Line("This passes once broker %d may stop:", next)
		page.Verbatim("  " + p.view.Suggest.Cluster.Command("replicas", "check", "--without", ui.Int(next)))
	}
}

func printSome(page *ui.Page, sentences []string) {
	for _, sentence := range sentences[:min(len(sentences), maxNamed)] {
		page.Styled(ui.Caution, "%s", sentence)
	}
	if more := len(sentences) - maxNamed; more > 0 {
		page.Line("And %s more, which -o json lists.", units.FormatCount(more))
	}
}

func (c *Copy) name() string {
	if c.Role == store.Current {
		return c.String()
	}
	return filepath.Base(c.Path)
}

func (p *Plan) printNode(page *ui.Page) {
	copies := p.copies()
	rewritten := slices.DeleteFunc(slices.Clone(copies), func(c *Copy) bool { return c.Erased == 0 })
	table := ui.NewTable(ui.Left("PARTITION"), ui.Right("RECORDS"), ui.Left("OFFSETS"), ui.Right("SEGMENTS").Drop(1),
		ui.Right("REWRITTEN").Drop(2))
	ui.FirstRows(page, rewritten, table, func(c *Copy) []string {
		return []string{
			c.name(),
			units.FormatCount(c.Erased),
			c.Offsets.String(),
			units.FormatCount(c.Segments),
			units.FormatSize(c.SegmentBytes),
		}
	})
	var all, hidden int64
	for _, c := range copies {
		all, hidden = all+c.Erased, hidden+c.Hidden
	}
	erased := page.Tense("Erased", "Would erase")
	if p.Erased > 0 {
		page.Line("%s %s. Every other record keeps its offset.", erased, ui.Count(p.Erased, "record"))
	}
	if hidden > 0 {
		page.Line("That includes %s below the log start, which no consumer gets.", ui.Count(hidden, "record"))
	}
	if all > p.Erased {
		page.Line("%s %s in directories that the broker does not serve.", erased, ui.Count(all-p.Erased, "record"))
	}
	for _, c := range copies {
		for _, f := range c.Removed {
			page.Line("%s %s: %s.", page.Tense("Removed", "Would remove"), f.Path, f.Reason)
		}
		if c.TornBytes > 0 {
			page.Line("%s the unfinished end of %s (%s), as the broker would.", page.Tense("Cut", "Would cut"), c.name(),
				units.FormatSize(c.TornBytes))
		}
		if c.joinsStart {
			page.Line("%s the emptied start of %s to the next segment.", page.Tense("Joined", "Would join"), c.name())
		}
		if len(c.expiring) > 0 {
			page.Styled(ui.Caution, "%s", c.expiringSentence())
		}
		if c.unfinished {
			page.Line("%s an interrupted rewrite of %s.", page.Tense("Finished", "Would finish"), c.name())
		}
	}
	if len(p.Changes()) == 0 && p.Verdict() == nil {
		page.Line("No file of the selected partitions on this node holds a matching record.")
	}
}

type replicaRow struct {
	*Partition
	replica *Replica
}

func (p *Plan) printReplicas(page *ui.Page) {
	if !p.view.Mode.HasCluster() {
		return
	}
	var rows []replicaRow
	for _, part := range p.Partitions {
		if slices.ContainsFunc(part.Replicas, (*Replica).notable) {
			for _, r := range part.Replicas {
				rows = append(rows, replicaRow{part, r})
			}
		}
	}
	table := ui.NewTable(ui.Left("PARTITION"), ui.Right("BROKER"), ui.Right("STILL HOLDS"), ui.Left("OFFSETS"))
	ui.FirstRows(page, rows, table, func(row replicaRow) []string {
		r, count := row.replica, units.FormatCount(row.replica.Records)
		if r.Unknown != "" && r.Records == 0 {
			count = "unknown"
		}
		return []string{row.String(), ui.Int(r.Broker), count, r.Offsets.String()}
	})
}

func (p *Plan) uncoverings() (sentences []string) {
	for _, part := range p.Partitions {
		if part.Uncovered != nil {
			sentences = append(sentences, part.Uncovered.sentence(part.String()))
		}
		if at := slices.IndexFunc(part.Replicas, func(r *Replica) bool { return r.Uncovered != nil }); at >= 0 {
			r := part.Replicas[at]
			sentences = append(sentences, r.Uncovered.sentence(fmt.Sprintf("%s on broker %d", part, r.Broker)))
		}
	}
	return sentences
}

// remainders says where matching records may stay although every broker is erased in turn.
func (p *Plan) remainders() (sentences []string) {
	add := func(format string, args ...any) { sentences = append(sentences, fmt.Sprintf(format, args...)) }
	unexamined := func(where string, s Sample) {
		if s.Records > 0 {
			add("Not erased: %s of %s, from offset %d, which --where fails on or cannot decode. kdir records read says why.",
				ui.Count(s.Records, "record"), where, s.FirstOffset)
		}
	}
	for _, part := range p.Partitions {
		if part.WillFetch > 0 {
			add("This node lags in %s, and will fetch %s from the leader. Let it catch up, and erase here again.",
				part, ui.Count(part.WillFetch, "matching record"))
		}
		if remote := part.Remote; remote != nil && remote.Offsets != nil {
			add(
				"Not erased: the remote part of the tiered partition %s, with offsets %s and any later segment that was uploaded.",
				part,
				remote.Offsets,
			)
		} else if remote != nil {
			add("Not erased: whatever the tiered partition %s has uploaded to remote storage.", part)
		}
		for _, r := range part.Replicas {
			if r.Unknown != "" && r.Unknown != notAsked {
				add("Unknown: %s on broker %d: %s.", part, r.Broker, r.Unknown)
			}
			unexamined(fmt.Sprintf("%s on broker %d", part, r.Broker), r.Unexamined)
		}
	}
	for _, c := range p.copies() {
		unexamined(c.name(), c.Unexamined)
		for _, f := range c.Foreign {
			add("Not erased: %s: %s. Remove it, or move it elsewhere.", f.Path, f.Reason)
		}
	}
	return sentences
}

// nextBroker returns the broker to erase after this run.
func (p *Plan) nextBroker() (id int32, isNamed bool) {
	if len(p.BrokersHolding) == 0 {
		return 0, false
	}
	return p.BrokersHolding[0], true
}

func nameBrokers(ids []int32) string {
	return ui.Plural(len(ids), "broker") + " " + ui.List(ui.Ints(ids), maxNamed)
}

func (p *Plan) nextSteps() (steps []string) {
	add := func(format string, args ...any) { steps = append(steps, fmt.Sprintf(format, args...)) }
	const onHost = "run this command on its host, with --server-properties and the same filters"
	next, isNamed := p.nextBroker()
	onNode, asked := p.view.Node() != nil, p.view.Mode.HasCluster()
	// That is the last check of a rolling erase, after which the node needs neither a stop nor a start.
	runsClean := onNode && p.view.Node().Running() && len(p.Changes()) == 0 && p.Verdict() == nil
	if isNamed {
		add("Matching records are still on %s.", nameBrokers(p.BrokersHolding))
	}
	switch {
	case isNamed && onNode && !runsClean:
		add("Next: once this node is erased, start it and let it catch up. Then stop broker %d, and %s.", next, onHost)
	case isNamed:
		add("Next: stop broker %d, %s, and start it again.", next, onHost)
	case asked && len(p.BrokersUnknown) > 0:
		add("It is unknown what is on %s. Ask again, or erase there while the broker is stopped.", nameBrokers(p.BrokersUnknown))
	case asked && runsClean && p.view.HasPeers():
		add("No other replica serves a matching record.")
	case asked && onNode && p.view.HasPeers() && p.Verdict() == nil:
		add("No other replica serves a matching record. Next: once this node is erased, start it.")
	case asked && !onNode && p.Verdict() == nil:
		add("No replica serves a matching record.")
	case !asked && (len(p.BrokersUnknown) > 0 || p.mayHaveUnnamedPeers()):
		others := "any other broker of the cluster"
		if len(p.BrokersUnknown) > 0 {
			others = nameBrokers(p.BrokersUnknown)
		}
		add("The replicas on %s were not searched, and this node fetches from them what it lacks.", others)
		if !runsClean {
			add("Next: once this node is erased, start it and let it catch up. Then erase on one stopped broker after another.")
		}
		add("With --bootstrap-server and --dry-run, this command shows which still hold the records.")
	}
	if asked && !isNamed && (!onNode || p.view.HasPeers()) {
		add("A broker does not serve what is below its log start or in deleted segments. " +
			"To search those too, run this command with --dry-run on each broker's host; the broker may be running.")
	}
	if onNode && p.Erased > 0 && !isNamed {
		add("Backups keep their copies. To erase there, run this command with --from in place of the node.")
	}
	return steps
}

// mayHaveUnnamedPeers is true for a node whose metadata cannot be read, as under ZooKeeper.
func (p *Plan) mayHaveUnnamedPeers() bool { return p.view.Policy.MetadataErr() != nil }

package startup

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/store"
)

// Options tune a check.
type Options struct {
	// User runs the broker. If nil, it is taken from the files.
	User *store.Owner
	// ClusterID is for a meta.properties that must be written when no other names the cluster.
	ClusterID string
	// Quick leaves the bytes that await recovery unread.
	Quick     bool
	Suggester ui.Suggester
	// View, if set, tells what the node must fetch from its cluster.
	View *view.View
	// Leaders also asks the View which partitions the start would give to this node.
	Leaders  bool
	Progress *ui.Meter // nil for no progress bar
}

// Report is the result of a check.
type Report struct {
	WillStart bool `json:"will_start"`
	// Partial is set if something that decides the start is unknown. WillStart is then false.
	Partial  bool       `json:"partial"`
	Running  bool       `json:"running"`
	Dirs     []*Dir     `json:"dirs"`
	Findings []*Finding `json:"findings"`
	// CatchUpBytes is what the broker must fetch from the leaders of its partitions.
	CatchUpBytes view.Fact[int64] `json:"catch_up_bytes"`
	// Checked and Unchecked say how far the verdict goes.
	Checked   []string `json:"checked"`
	Unchecked []string `json:"unchecked"`
	// Notes explain a partial check, and what a start will do.
	Notes []string `json:"notes"`

	// controller chooses the words of the outlook.
	controller bool
}

// Dir is the state of one directory.
type Dir struct {
	Path       string      `json:"path"`
	State      store.State `json:"state"`
	Partitions int         `json:"partitions"`
	FreeBytes  int64       `json:"free_bytes"`
	// RecoveryBytes are what the next start reads through, and TornBytes the
	// half-written batches that it cuts. Both are normal after a kill.
	RecoveryBytes int64 `json:"recovery_bytes"`
	TornBytes     int64 `json:"torn_bytes"`
}

const stateUnreadable store.State = "unreadable"

// survey is a check under way.
type survey struct {
	node    *store.Node
	options Options
	report  *Report
	running bool
	// dirs are those that can be listed.
	dirs []*store.Dir
	logs []*listing
	// metadata is nil if there is none to go by.
	metadata *store.Metadata
	// self is who the node should be. See identify.
	self      store.Identity
	knowsSelf bool
	// catchUp is nil without a View.
	catchUp *view.CatchUp
	// guard is nil in a check, which runs no fix.
	guard *removal.Guard
	// configs is for fixes, which run once meta.properties is sound.
	configs          func() (*policy.Policy, error)
	metadataWritable func() error
}

// listing is one partition directory of any role. Fixes keep log up to date.
type listing struct {
	*store.Partition
	log *store.Log // nil if it cannot be listed
	// unsound is set if the broker's recovery would drop records.
	unsound bool
	// unserved is set if the broker will not serve it, so that its faults matter only if they stop the start.
	unserved bool
	// epochAhead is its highest leader epoch, if that is above the partition's and repair can raise it.
	epochAhead int32
	// unrecovered and torn count bytes.
	unrecovered, torn int64
}

// Check looks for every reason why the broker would not start, or would start
// without some records. Open the node with KeepUnreadable.
func Check(ctx context.Context, node *store.Node, options Options) (*Report, error) {
	s, err := takeSurvey(ctx, node, options)
	if err != nil {
		return nil, err
	}
	return s.report, nil
}

func takeSurvey(ctx context.Context, node *store.Node, options Options) (*survey, error) {
	s := &survey{
		node:             node,
		options:          options,
		running:          node.Running(),
		metadataWritable: sync.OnceValue(node.CheckMetadataWritable),
	}
	s.configs = sync.OnceValues(func() (*policy.Policy, error) {
		return policy.New(node).With(policy.Options{})
	})
	s.report = &Report{Running: s.running}
	s.dirs = slices.DeleteFunc(slices.Clone(node.Dirs), func(d *store.Dir) bool { return d.Err != nil })
	if len(s.dirs) == 0 && node.ServerProperties == nil {
		return nil, node.Dirs[0].Err // nothing says that these paths are a broker's at all
	}
	if options.View != nil {
		s.catchUp = options.View.CatchUp(ctx)
	}
	s.listLogs()
	s.checkMetadata()
	s.checkIdentities()
	s.checkSettings()
	s.checkAccess()
	s.checkDirCount()
	for _, d := range node.Dirs {
		if d.Err != nil {
			s.addAt(d, s.unlistable(d))
			continue
		}
		s.checkSpace(d)
		if d.ForPartitions() && !s.controllerOnly() {
			s.addAt(d, s.checkOnline(d))
			s.checkForeign(d)
			s.checkCheckpoints(d)
		}
	}
	s.checkPlacement()
	if err := s.checkLogs(ctx); err != nil {
		return nil, err
	}
	s.checkMarkers()
	s.checkCatchUp(ctx)
	s.checkLeaders(ctx)
	s.conclude()
	return s, nil
}

func (s *survey) listLogs() {
	var partitions []*store.Partition
	for _, d := range s.dirs {
		partitions = slices.Concat(partitions, d.Partitions, d.Leftovers)
		if d.MetadataLog() != nil {
			partitions = append(partitions, d.MetadataLog())
		}
	}
	logs, errs := store.TryEach(partitions, (*store.Partition).Log)
	for i, log := range logs {
		l := &listing{Partition: partitions[i], log: log}
		s.logs = append(s.logs, l)
		if errs[i] != nil {
			s.addIn(l, s.unreadable(l.Path, errs[i]))
		}
	}
}

// addAt records findings in a dir, or in none. A nil finding is skipped.
func (s *survey) addAt(d *store.Dir, findings ...*Finding) {
	for _, f := range findings {
		if f == nil {
			continue
		}
		f.dir = d
		if f.fix != nil {
			f.Repairable, f.Advice = true, "Repair will "+f.fix.does+"."
		}
		s.report.Findings = append(s.report.Findings, f)
	}
}

func (s *survey) addIn(l *listing, findings ...*Finding) {
	for _, f := range findings {
		if f != nil {
			f.in = l.Partition
		}
	}
	s.addAt(l.Dir, findings...)
}

func (s *survey) note(text string) { s.report.Notes = append(s.report.Notes, text) }

func (s *survey) checked(what string) { s.report.Checked = append(s.report.Checked, what) }

// unchecked names something that a start depends on, and that is outside the verdict.
func (s *survey) unchecked(what string) { s.report.Unchecked = append(s.report.Unchecked, what) }

// unknown notes what keeps the check from a verdict.
func (s *survey) unknown(text string) {
	s.report.Partial = true
	s.note(text)
}

func (s *survey) command(words ...string) string { return s.options.Suggester.Command(words...) }

func (s *survey) progress(label string, totalBytes int64) *ui.Progress {
	if totalBytes == 0 {
		return nil
	}
	return s.options.Progress.Start(label, totalBytes)
}

// unreadable is the finding for a failed read. A running broker's files may vanish.
func (s *survey) unreadable(path string, err error) *Finding {
	if s.running && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	advice := "Look for disk errors in the kernel's log."
	switch {
	case errors.Is(err, fs.ErrPermission):
		advice = "Run kdir as the broker's user or as root. If this was the broker's user, fix the owner and mode."
	case store.IsDamage(err):
		advice = "An interrupted swap left a damaged .swap file. If the segments that it was to replace are still there, move the .swap files out of the log dir and keep them."
	}
	return &Finding{Kind: Unreadable, Effect: FailsDir, Path: path, Detail: describe(err), Advice: advice}
}

func (s *survey) conclude() {
	if s.metadata != nil {
		s.checked("the replay of the metadata")
	}
	s.checked("the log dirs' ids, owners, checkpoints and free space")
	if s.running {
		s.unchecked("the logs and unfinished work, as the node is running")
	} else {
		s.checked("the files of each log")
	}
	s.unchecked("free ports, memory, classes, keystores and logins")
	if !s.standalone() {
		s.unchecked("whether the other nodes accept this one")
	}
	s.report.controller = s.controllerOnly()
	s.report.CatchUpBytes = s.catchUpBytes()
	s.report.WillStart = s.weigh(s.report.Findings)
	slices.SortStableFunc(s.report.Findings, func(a, b *Finding) int {
		return cmp.Or(cmp.Compare(slices.Index(effects, a.Effect), slices.Index(effects, b.Effect)), cmp.Compare(a.Path, b.Path))
	})
	byDir := map[*store.Dir]*Dir{}
	for _, d := range s.node.Dirs {
		space, _ := d.Space() // nothing is free where there is no dir
		byDir[d] = &Dir{Path: d.Path, State: d.State, Partitions: len(d.Partitions), FreeBytes: space.Free}
		if d.Err != nil {
			byDir[d].State = stateUnreadable
		}
		s.report.Dirs = append(s.report.Dirs, byDir[d])
	}
	for _, l := range s.logs {
		byDir[l.Dir].RecoveryBytes += l.unrecovered
		byDir[l.Dir].TornBytes += l.torn
	}
}

// weigh reports whether the broker starts despite the findings. It outlives a
// failed dir, but not the metadata's or the last log dir's: those findings become BlocksStart.
func (s *survey) weigh(findings []*Finding) bool {
	failed := map[*store.Dir]bool{}
	for _, f := range findings {
		if f.Effect == FailsDir || f.fatalDir {
			f.Effect, failed[f.dir] = FailsDir, true
		}
	}
	survives := slices.ContainsFunc(s.node.Dirs, func(d *store.Dir) bool { return d.ForPartitions() && !failed[d] })
	starts, home := !s.report.Partial, s.metadataDir()
	for _, f := range findings {
		f.fatalDir = f.Effect == FailsDir && (!survives || f.dir == home)
		if f.fatalDir {
			f.Effect = BlocksStart
		}
		starts = starts && f.Effect != BlocksStart
	}
	return starts
}

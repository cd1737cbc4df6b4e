package doctor

import (
	"cmp"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/filter"
	"kdir/store"
)

// Kind names a finding for scripts.
type Kind string

// The kinds.
const (
	kindWillNotStart       Kind = "will_not_start"
	kindNoQuorum           Kind = "no_quorum"
	kindBrokerDown         Kind = "broker_down"
	kindLogDirOffline      Kind = "log_dir_offline"
	kindOfflinePartition   Kind = "offline_partition"
	kindUnderMinISR        Kind = "under_min_isr"
	kindControllerDown     Kind = "controller_down"
	kindUnderReplicated    Kind = "under_replicated"
	kindDiskFilling        Kind = "disk_filling"
	kindHangingTransaction Kind = "hanging_transaction"
	kindGroupStalled       Kind = "group_stalled"
	kindRetentionBlocked   Kind = "retention_blocked"
	kindRetentionShort     Kind = "retention_short"
	kindCleanerStalled     Kind = "cleaner_stalled"
	kindUploadStalled      Kind = "upload_stalled"
	kindProducerIDFlood    Kind = "producer_id_flood"
	kindNodeFault          Kind = "node_fault"
	kindLeaderImbalance    Kind = "leader_imbalance"
	kindStartLosesRecords  Kind = "start_loses_records"
	kindNoCoordinator      Kind = "no_coordinator"
	kindNotCompacted       Kind = "not_compacted"
	kindUncleanElection    Kind = "unclean_election"
	kindGroupAheadOfLog    Kind = "group_ahead_of_log"
	kindGroupLostRecords   Kind = "group_lost_records"
	kindUpgradeUnfinished  Kind = "upgrade_unfinished"

	kindCompactionUnfinished Kind = "compaction_unfinished"
)

// kinds are in the order in which to deal with findings of one severity.
var kinds = []Kind{
	kindStartLosesRecords,
	kindWillNotStart,
	kindNoQuorum,
	kindBrokerDown,
	kindLogDirOffline,
	kindOfflinePartition,
	kindUnderMinISR,
	kindNoCoordinator,
	kindNotCompacted,
	kindControllerDown,
	kindUnderReplicated,
	kindDiskFilling,
	kindHangingTransaction,
	kindUncleanElection,
	kindRetentionShort,
	kindGroupAheadOfLog,
	kindGroupLostRecords,
	kindGroupStalled,
	kindRetentionBlocked,
	kindCleanerStalled,
	kindUploadStalled,
	kindProducerIDFlood,
	kindUpgradeUnfinished,
	kindCompactionUnfinished,
	kindNodeFault,
	kindLeaderImbalance,
}

// KindNames lists every kind.
func KindNames() (names []string) {
	for _, kind := range kinds {
		names = append(names, string(kind))
	}
	return names
}

// Severity says how soon to act.
type Severity string

// The severities.
const (
	critical Severity = "critical" // clients fail, or are one step from it
	warning  Severity = "warning"
	info     Severity = "info" // it leaves the exit code alone
)

var severities = []Severity{critical, warning, info}

// Finding is one cause, with what follows from it.
type Finding struct {
	Kind     Kind     `json:"kind"`
	Severity Severity `json:"severity"`
	Subject  string   `json:"subject"`
	Message  string   `json:"message"`
	Advice   string   `json:"advice"`
	// Fix is the next command. An effect has none: its cause comes first.
	Fix        string                 `json:"fix"`
	Partitions []store.TopicPartition `json:"partitions"`
	Effects    []*Finding             `json:"effects"`

	listed index // of Effects
}

// index finds a listed finding by its kind and subject.
type index map[[2]string]*Finding

// merge adds a finding to a list, or its partitions to the one of the same kind and
// subject, which then tells of the more severe of the two. It returns the one listed.
func (x index) merge(list *[]*Finding, f Finding) *Finding {
	key := [2]string{string(f.Kind), f.Subject}
	listed := x[key]
	if listed == nil {
		f.listed = index{}
		x[key], *list = &f, append(*list, &f)
		return &f
	}
	if rank(f.Severity) < rank(listed.Severity) {
		listed.Severity, listed.Message, listed.Advice, listed.Fix = f.Severity, f.Message, f.Advice, f.Fix
	}
	listed.Partitions = append(listed.Partitions, f.Partitions...)
	return listed
}

// causes notes an effect. A cause is as severe as its worst effect.
func (f *Finding) causes(effect Finding) *Finding {
	if rank(effect.Severity) < rank(f.Severity) {
		f.Severity = effect.Severity
	}
	return f.listed.merge(&f.Effects, effect)
}

func rank(s Severity) int { return slices.Index(severities, s) }

// ranked drops what is ignored, and sorts the rest. The critical effects of an ignored cause stand by themselves.
func ranked(findings []*Finding, ignore Ignore) (kept []*Finding) {
	for _, f := range findings {
		f.Partitions, f.Effects = store.Distinct(f.Partitions), ranked(f.Effects, ignore)
		if !ignore.has(f.Kind, f.Subject) {
			kept = append(kept, f)
			continue
		}
		for _, effect := range f.Effects {
			if effect.Severity == critical {
				effect.Advice, effect.Fix = f.Message+" "+f.Advice, f.Fix
				kept = append(kept, effect)
			}
		}
	}
	slices.SortStableFunc(kept, func(a, b *Finding) int {
		return cmp.Or(
			cmp.Compare(rank(a.Severity), rank(b.Severity)),
			cmp.Compare(slices.Index(kinds, a.Kind), slices.Index(kinds, b.Kind)),
		)
	})
	return kept
}

// Ignore is the findings to leave out, each KIND or KIND:SUBJECT, where * is a wildcard in the subject.
type Ignore []string

// Check refuses a kind that does not exist.
func (ignore Ignore) Check() error {
	for _, rule := range ignore {
		kind, subject, narrowed := strings.Cut(rule, ":")
		near := filter.Nearest(kind, KindNames())
		switch known := slices.Contains(kinds, Kind(kind)); {
		case known && narrowed && subject == "":
			return failure.Invalid("--ignore %s has no subject after the colon: give one, or drop the colon", rule)
		case known:
		case near != "":
			return failure.Invalid("--ignore: there is no kind %.80q; did you mean %s?", kind, near)
		default:
			return failure.Invalid("--ignore: there is no kind %.80q; the kinds are %s", kind, strings.Join(KindNames(), ", "))
		}
	}
	return nil
}

func (ignore Ignore) has(kind Kind, subject string) bool {
	return slices.ContainsFunc(ignore, func(rule string) bool {
		ignored, pattern, narrowed := strings.Cut(rule, ":")
		return Kind(ignored) == kind && (!narrowed || filter.Glob(pattern, subject))
	})
}

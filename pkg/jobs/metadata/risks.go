package metadata

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
)

const (
	// liveQuorumAge is far more than the half second after which an idle leader writes a record.
	liveQuorumAge = 30 * time.Second
	namesShown    = 10
)

// Loss implements change.Plan. A recovery removes no record itself, so it has only risks.
func (p *Plan) Loss() change.Loss { return change.Risky(p.risks()...) }

// Verdict implements change.Plan.
func (p *Plan) Verdict() error { return nil }

// Warnings implements change.Warner.
func (p *Plan) Warnings() []string { return p.Notes }

func (p *Plan) risks() (risks []string) {
	if p.onlyBroker() || len(p.writes()) == 0 {
		return nil
	}
	add := func(format string, args ...any) { risks = append(risks, fmt.Sprintf(format, args...)) }
	add(
		"The old controllers must never start again on their old files: a majority of them would run a second cluster under the same id.",
	)
	if p.reusesSeed() {
		return risks
	}
	for _, s := range p.survivors {
		if s.Running && !s.isBackup() && s.Copy != nil && p.options.Now.Sub(s.Copy.End.Time.Time()).Abs() < liveQuorumAge {
			add(
				"Node %d got a metadata record seconds ago, so the old quorum may still have a leader. If it has, it needs no recovery.",
				s.NodeID,
			)
			break
		}
	}
	if p.Rebuilt {
		add(
			"No metadata is left, so only the %s given for %s will have replicas. What any other broker or dir holds is renamed to -stray and not served.",
			ui.Count(p.dirCount(), "log dir"),
			brokersText(nodeIDs(p.brokers)),
		)
	} else if len(p.WithoutConfigs) > 0 {
		add(
			"The metadata does not know %s. Each is newer than the copy, or was deleted and left its directories; all come back.",
			ui.List(p.WithoutConfigs, namesShown),
		)
	}
	if len(p.Unseen) > 0 {
		add(
			"Not every log dir of %s was given. Topics there that the metadata does not know are renamed to -stray, and records that the new leaders lack are truncated. "+
				"Add each with --from, or if it is permanently gone, with --lost-broker.",
			brokersText(p.Unseen),
		)
	}
	if running := slices.Sorted(maps.Keys(p.electedWhileRunning)); len(running) > 0 {
		add(
			"Leaders were chosen from what %s held while running, and records written since may be truncated. Stop them, and read them again.",
			brokersText(running),
		)
	}
	for _, s := range p.brokers {
		if age := p.options.Now.Sub(s.Taken); s.isBackup() && (s.Running || age > time.Hour) {
			add(
				"What broker %d holds is known only from %s, which is %s old. If the broker has run since, take a new backup: newer topics would be renamed to -stray. "+
					"If its disks are gone, add --lost-broker %[1]d: it could lead with empty logs.",
				s.NodeID,
				s.source,
				units.FormatAge(max(age.Milliseconds(), 0)),
			)
		}
	}
	if len(p.Unreadable) > 0 {
		add("%s", p.gapRisk())
	}
	if p.mayLackConfigs() {
		add(
			"The metadata is as of %s, and no broker's copy shows that nothing changed later. If a topic's retention was raised since, "+
				"the brokers delete by the old one. Check it before they start.",
			timeText(p.best.End.Time),
		)
	}
	for _, s := range p.lostBackups {
		add(
			"Broker %d counts as lost, so only the metadata in %s is used. If it has its disks after all, it truncates what the others lack.",
			s.NodeID,
			s.source,
		)
	}
	if len(p.Empty) > 0 {
		add("No copy was found of %s.", ui.List(p.emptyNames(), namesShown))
	}
	if err := p.unreadable.Err(); err != nil {
		add("Some copies were ranked by what could be read of them: %s.", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return risks
}

// mayLackConfigs reports whether the best copy can be older than the partitions. A broker's own copy is as new as its logs.
func (p *Plan) mayLackConfigs() bool {
	return !p.Rebuilt && !slices.ContainsFunc(p.brokers, func(s *Survivor) bool { return s.Copy != nil })
}

func (p *Plan) dirCount() (count int) {
	for _, s := range p.brokers {
		for _, d := range s.Dirs {
			if len(d.Replicas) > 0 {
				count++
			}
		}
	}
	return count
}

func nodeIDs(survivors []*Survivor) (ids []int32) {
	for _, s := range survivors {
		ids = append(ids, s.NodeID)
	}
	return ids
}

func (p *Plan) emptyNames() (names []string) {
	for _, tp := range p.Empty {
		names = append(names, tp.String())
	}
	return names
}

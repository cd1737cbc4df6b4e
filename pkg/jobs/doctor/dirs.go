package doctor

import (
	"fmt"
	"math"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/freespace"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/capacity"
)

// A disk that fills within so many days is a warning, or critical.
const warningDays, criticalDays = 7, 1

func (e *exam) checkDirs(s *view.Snapshot, suggester ui.Suggester) {
	e.checked("log dirs and free space")
	survey := capacity.SurveyOnce(s)
	var fullest *view.Dir
	for i := range s.Dirs {
		dir := &s.Dirs[i]
		subject := dirSubject(dir.Broker.Value, dir.Path)
		if dir.Offline {
			e.addOfflineDir(dir, subject)
		}
		if !dir.FreeBytes.Known {
			continue
		}
		days := math.Inf(1)
		if survey, err := survey(); err == nil && survey.DaysUntilFull(dir).Known {
			days = survey.DaysUntilFull(dir).Value
		}
		e.checkSpace(dir, days, Finding{
			Kind:    kindDiskFilling,
			Subject: subject,
			Fix:     suggester.Command("log-dirs", "describe"),
			Advice:  "A broker stops when its disk is full. Add space, move partitions or lower retention. To see what takes the space:",
		})
		if fullest == nil || freeShare(dir) < freeShare(fullest) {
			fullest = dir
		}
	}
	if ofCluster := s.ServerProperties == nil; fullest != nil && (ofCluster || e.Cluster == nil) {
		among := ""
		if ofCluster && e.own.Known && !e.Node.Start.Running {
			among = " of the running brokers"
		}
		e.saw("The fullest log dir%s has %s free (%s).", among, units.FormatSize(fullest.FreeBytes.Value),
			freespace.Share(fullest.FreeBytes.Value, fullest.TotalBytes.Value))
	}
}

func dirSubject(broker int32, path string) string { return brokerName(broker) + ":" + absolute(path) }

func freeShare(dir *view.Dir) float64 {
	return float64(dir.FreeBytes.Value) / float64(max(dir.TotalBytes.Value, 1))
}

func (e *exam) addOfflineDir(dir *view.Dir, subject string) {
	id := dir.Broker.Value
	message := fmt.Sprintf("The log dir %s of broker %d is offline.", dir.Path, id)
	if e.own == dir.Broker && e.failingDir != nil {
		if e.Node.Start.Running && e.offlineDirs[id] == nil {
			e.failingDir.Severity, e.failingDir.Message = critical, message+" "+e.failingDir.Message
		}
		e.offlineDirs[id] = e.failingDir
		return
	}
	e.offlineDirs[id] = e.add(Finding{
		Kind: kindLogDirOffline, Severity: critical, Subject: subject, Message: message,
		Advice: "Its disk has failed, filled up or been unmounted, and the broker uses it again only after a restart. " +
			"If you replace the disk, first give the partitions that have no leader to their best survivors with kdir replicas elect --unclean. On its host, see what is wrong:",
		Fix: e.startCheck(id),
	})
}

func (e *exam) checkSpace(dir *view.Dir, days float64, f Finding) {
	total, free := dir.TotalBytes.Value, dir.FreeBytes.Value
	status := e.Levels.Status(total, free)
	switch {
	case status == freespace.Stop || days < criticalDays:
		f.Severity = critical
	case status == freespace.Warn || days < warningDays:
		f.Severity = warning
	default:
		return
	}
	f.Message = fmt.Sprintf("%s on node %d has %s free (%s).", dir.Path, dir.Broker.Value, units.FormatSize(free),
		freespace.Share(free, total))
	if free > 0 && days < 365 {
		f.Message += fmt.Sprintf(" At today's ingest it is full in %s.", units.FormatRoughly(int64(days*24*60*60*1000)))
	}
	added := e.add(f)
	if e.own == dir.Broker && !e.Node.Start.Running && e.ownCause == nil && status == freespace.Stop {
		e.ownCause = added
	}
}

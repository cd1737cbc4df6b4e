package doctor

import (
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/view"
)

// checkPartitions tells each degraded partition by its worst state. The snapshot may be nil.
func (e *exam) checkPartitions(r *view.Replication, s *view.Snapshot) {
	for _, d := range r.Degraded {
		f := Finding{
			Kind:       kindUnderReplicated,
			Severity:   warning,
			Message:    "A replica is out of sync.",
			Partitions: only(d.TopicPartition),
		}
		switch {
		case d.Offline():
			f.Kind, f.Severity, f.Message = kindOfflinePartition, critical, "There is no leader, so reads and writes fail."
		case d.UnderMinISR():
			f.Kind = kindUnderMinISR
			f.Severity = critical
			f.Message = "Fewer replicas are in sync than min.insync.replicas, so writes with acks=all fail."
		}
		if cause := e.causeOf(d, s); cause != nil {
			f.Subject = cause.Subject
			cause.causes(f)
		} else if d.Offline() {
			e.add(e.leaderless(f, d, r))
		} else {
			e.add(e.lagging(f, d, r))
		}
	}
}

// causeOf returns the finding that explains a missing replica, or nil. Without a
// leader, only a replica that has all the records counts.
func (e *exam) causeOf(d view.Degraded, s *view.Snapshot) *Finding {
	missing := d.Missing()
	if eligible := view.Eligible(d.State); d.Offline() && len(eligible) > 0 {
		missing = eligible
	}
	for _, id := range missing {
		if down := e.down[id]; down != nil {
			return down
		}
		inNoDir := func(r view.Replica) bool { return r.Partition == d.Partition && r.Broker.Value == id && r.Dir == "" }
		if dir := e.offlineDirs[id]; dir != nil && (s == nil || slices.ContainsFunc(s.Of(d.Topic), inNoDir)) {
			return dir
		}
	}
	return nil
}

func isRegistered(r *view.Replication, id int32) bool {
	return slices.ContainsFunc(r.Brokers, func(b view.Broker) bool { return b.ID == id })
}

func (e *exam) leaderless(f Finding, d view.Degraded, r *view.Replication) Finding {
	f.Subject, f.Fix = d.Topic, e.throughCluster("replicas", "elect", "--unclean", "--topic", d.Topic, "--dry-run")
	f.Advice = "No replica that has all the records serves. Bring one back with its disks if you can. Otherwise elect the best survivor. To see what that loses:"
	if !slices.ContainsFunc(d.State.Replicas, func(id int32) bool { return isRegistered(r, id) }) {
		f.Subject, f.Fix = brokerName(d.State.Replicas[0]), e.throughCluster("topics", "describe", "--unavailable-partitions")
		f.Advice = fmt.Sprintf(
			"The replicas are on %s, which has been taken out of the cluster. Start it again with its old log dirs. To see the replicas:",
			f.Subject,
		)
	}
	return f
}

// lagging is for a replica whose broker is not known to be down.
func (e *exam) lagging(f Finding, d view.Degraded, r *view.Replication) Finding {
	id := d.Missing()[0]
	f.Subject, f.Fix = brokerName(id), e.onHost(id, "doctor")
	f.Advice = fmt.Sprintf(
		"Broker %d is up, and behind. After a restart it catches up by itself. If this lasts, look at its network and its log, and on its host run:",
		id,
	)
	switch {
	case !isRegistered(r, id):
		f.Advice = fmt.Sprintf(
			"Broker %d has been taken out of the cluster. Start it again, or reassign its replicas. To see them:",
			id,
		)
		f.Fix = e.throughCluster("topics", "describe", "--under-replicated-partitions")
	case len(d.Throttles) > 0 && !d.State.Reassigning():
		f.Subject = d.Topic
		f.Advice = fmt.Sprintf(
			"Broker %d is up, but a replication throttle on the topic slows its catching up. Unless a reassignment still needs the throttle, remove it:",
			id,
		)
		f.Fix = e.throughCluster("configs", "alter", "--topic", d.Topic, "--delete-config", strings.Join(d.Throttles, ","))
	}
	return f
}

// checkLeaders allows the share at which Kafka 3 moves leaders back by itself.
func (e *exam) checkLeaders(r *view.Replication) {
	if r.Displaced*10 > r.Partitions {
		e.add(Finding{
			Kind:     kindLeaderImbalance,
			Severity: info,
			Subject:  "cluster",
			Message: fmt.Sprintf("%s of %s not led by the preferred replica, so some brokers work harder.",
				ui.Int(r.Displaced), counted(r.Partitions, "partition")),
			Advice: "By default the controller moves the leaders back within five minutes. To see them:",
			Fix:    e.throughCluster("topics", "describe"),
		})
	}
}

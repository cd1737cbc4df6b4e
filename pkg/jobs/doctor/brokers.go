package doctor

import (
	"errors"
	"fmt"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/view"
	"kdir/store/kraft"
)

const startAdvice = "Start it. If it does not stay up, ask on its host why:"

func (e *exam) unreachable(why error) {
	e.unknown(why)
	f := Finding{
		Kind:     kindBrokerDown,
		Severity: critical,
		Subject:  "cluster",
		Message:  "No broker of --bootstrap-server answers.",
	}
	f.Advice = "Name several brokers, separated by commas, so that kdir can reach one that is up."
	e.addStopped(e.own.Value, f)
}

// addStopped adds a finding about a node that does not serve. If that is the node under examination, its files say more.
func (e *exam) addStopped(id int32, f Finding) *Finding {
	switch {
	case e.own != view.Known(id) || e.Node.Start.Running:
	case e.ownCause != nil:
		f.Advice, f.Fix = "", ""
		return e.ownCause.causes(f)
	case e.startUnchecked && len(e.Node.WithCluster.Node().Partitions()) == 0:
		f.Advice = fmt.Sprintf(
			"Node %d holds no partition. If it had any, it could lead them empty, so start the other nodes first. Then see what its start will do:",
			id,
		)
		f.Fix = e.onHostWithCluster(id, "log-dirs", "check")
	case e.startUnchecked:
		f.Advice = fmt.Sprintf(
			"Start node %d if its disks are as it left them. If any was replaced or restored, start the other nodes first. To see what its start will do:",
			id,
		)
		f.Fix = e.Node.Command("log-dirs", "check")
	default:
		f.Advice, f.Fix = fmt.Sprintf("Start node %d. To see first what its start will do:", id), e.startCheck(id)
	}
	return e.add(f)
}

func (e *exam) checkQuorum(r *view.Replication) {
	if errors.Is(r.Quorum.Reason, errors.ErrUnsupported) {
		e.skip("ZooKeeper, and the controller that it elects")
	}
	if !r.Quorum.Known {
		return
	}
	e.checked("the quorum")
	quorum := r.Quorum.Value
	if quorum.Leader == kraft.NoLeader {
		e.add(Finding{
			Kind:     kindNoQuorum,
			Severity: critical,
			Subject:  "quorum",
			Message:  "No controller is active. The brokers still serve, but no leader can fail over and no topic can change.",
			Advice:   "Do not restart a broker: it would not come back. Start a majority of the controllers. If their disks are lost, format none, and use kdir metadata recover. If one does not stay up, ask on its host why:",
			Fix:      elsewhere.Command("log-dirs", "check"),
		})
		return
	}
	up := len(quorum.Voters)
	for _, voter := range quorum.Voters {
		if voter.Down {
			up--
		}
	}
	e.saw("Controller %d is active, and %d of %s caught up.", quorum.Leader, up, counted(len(quorum.Voters), "voter"))
	for _, voter := range quorum.Voters {
		if voter.Down {
			e.addStopped(voter.ID, Finding{
				Kind:     kindControllerDown,
				Severity: warning,
				Subject:  "controller " + ui.Int(voter.ID),
				Message: fmt.Sprintf("Controller %d is down or behind. The quorum has %d voters left, and needs %d.",
					voter.ID, up, len(quorum.Voters)/2+1),
				Advice: startAdvice,
				Fix:    e.onHost(voter.ID, "log-dirs", "check"),
			})
		}
	}
}

// counted is a number with its noun, and the verb "to be".
func counted(n int, noun string) string {
	if n == 1 {
		return ui.Count(n, noun) + " is"
	}
	return ui.Count(n, noun) + " are"
}

func (e *exam) checkBrokers(r *view.Replication) {
	e.checked("the brokers", "leaders and replicas")
	up := 0
	for _, b := range r.Brokers {
		if !b.Down() {
			up++
			continue
		}
		f := Finding{
			Kind: kindBrokerDown, Severity: critical, Subject: brokerName(b.ID), Message: fmt.Sprintf("Broker %d is down.", b.ID),
			Advice: startAdvice, Fix: e.startCheck(b.ID),
		}
		missed := slices.ContainsFunc(r.Degraded, func(d view.Degraded) bool { return slices.Contains(d.State.Replicas, b.ID) })
		if b.Silence != nil {
			f.Message = fmt.Sprintf("Broker %d does not answer (%v), though the cluster still lists it as alive.", b.ID,
				b.Silence)
		}
		switch {
		case awaited(r, b.ID):
			f = e.lastInSync(f, b.ID)
		case !missed && b.Silence == nil:
			f.Severity, f.Message = warning, fmt.Sprintf("Broker %d is down. It has no replicas.", b.ID)
			f.Advice = "If it has left permanently, unregister it with kafka-cluster.sh. Otherwise start it, or ask on its host why it does not stay up:"
		}
		e.down[b.ID] = e.addStopped(b.ID, f)
	}
	e.saw("%d of %s up, and %s of %s in sync.", up, counted(len(r.Brokers), "broker"), ui.Int(r.Partitions-len(r.Degraded)),
		counted(r.Partitions, "partition"))
}

package doctor

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/advice"
	"kdir/pkg/jobs/startup"
)

func (e *exam) ownName() string {
	if !e.own.Known {
		return "The node"
	}
	return "Node " + ui.Int(e.own.Value)
}

func (e *exam) checkStart() {
	e.checked("the node's next start")
	start := e.Node.Start
	if start.Partial {
		e.unknown(errors.New(strings.Join(start.Notes, "\n")))
	}
	var noRoom []*startup.Finding
	faults := map[startup.Effect][]*startup.Finding{}
	for _, f := range start.Findings {
		if f.Steps != nil {
			noRoom = append(noRoom, f)
		} else {
			faults[f.Effect] = append(faults[f.Effect], f)
		}
	}
	severity := critical
	if start.Running {
		severity = warning
	}
	if blocked := e.addFaults(kindWillNotStart, severity, "will not start", faults[startup.BlocksStart]); !start.Running {
		e.ownCause = blocked
	}
	e.failingDir = e.addFaults(kindLogDirOffline, severity, "will start without one of its log dirs", faults[startup.FailsDir])
	e.addFaults(kindNodeFault, severity, "will lose records as it starts", faults[startup.LosesRecords])
	e.addFaults(kindNodeFault, info, "has a minor fault", faults[startup.Warning])
	for _, volume := range noRoom {
		e.addNoRoom(volume)
	}
	switch {
	case start.Running:
		e.saw("%s is running.", e.ownName())
	case len(faults[startup.BlocksStart])+len(noRoom) == 0 && !start.Partial:
		e.saw("%s is stopped, and nothing was found that would keep it from starting.", e.ownName())
	}
}

// addNoRoom offers the first step that loses nothing and has a command.
func (e *exam) addNoRoom(volume *startup.Finding) {
	f := Finding{
		Kind: kindDiskFilling, Severity: critical, Subject: dirSubject(e.own.Value, volume.Path),
		Message: fmt.Sprintf("%s has no room in %s: %s.", e.ownName(), volume.Path, volume.Detail),
		Advice:  advice.TrimSpreads + " So make room without a loss.",
	}
	for _, step := range volume.Lossless {
		if f.Fix == "" {
			f.Advice, f.Fix = f.Advice+" "+step.Text, step.Command
		}
	}
	if f.Fix == "" {
		f.Advice, f.Fix = f.Advice+" To see what takes the space:", e.Node.Command("log-dirs", "describe")
	}
	added := e.add(f)
	if e.ownCause == nil && !e.Node.Start.Running {
		e.ownCause = added
	}
}

// addFaults lets the first fault stand for all. It returns nil if there is none.
func (e *exam) addFaults(kind Kind, severity Severity, outlook string, faults []*startup.Finding) *Finding {
	if len(faults) == 0 {
		return nil
	}
	first := faults[0]
	f := Finding{
		Kind: kind, Severity: severity, Subject: absolute(first.Path), Advice: first.Advice, Fix: first.Command,
		Message: fmt.Sprintf("%s %s: %s: %s.", e.ownName(), outlook, first.Path, first.Detail),
	}
	if first.Repairable {
		f.Fix = e.Node.Command("log-dirs", "repair")
	}
	if len(faults) > 1 {
		f.Advice = fmt.Sprintf("That is the first of %d such faults. To see each, with its fix:", len(faults))
	}
	if len(faults) > 1 || f.Fix == "" {
		f.Fix = e.Node.Command("log-dirs", "check")
		if e.own.Known {
			f.Fix = e.startCheck(e.own.Value)
		}
	}
	return e.add(f)
}

// absolute spells a path as a broker reports it.
func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil {
		return full
	}
	return path
}

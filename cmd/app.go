package cmd

import (
	"errors"
	"reflect"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"kdir/pkg/base/pace"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/settings"
	"kdir/store/record"
)

// app is what every command shares: the streams, the clock and the shared flags.
// The flags are final by the time a command's run function is called.
type app struct {
	ui       *ui.UI
	settings *settings.File // never nil
	filter   filter.Filter
	limits   record.Limits
	pace     func(bytes int64) // nil without --rate
	cluster  live.Options
	guards   removal.Options
	policy   policyFlags

	logDirs          []string
	serverProperties string
	overrides        overridesFlag
	settingsPath     string
	contextName      string
	nowFlag          time.Time
	dryRun           bool
	quiet            bool
	noBackup         bool
	auditLog         string
	liveOnly         bool
	typed            map[string]bool   // the shared flags that are on the command line
	filterOrigins    map[string]string // where --topic and --partition came from, if they were not typed

	getenv  func(string) string
	environ []string         // every variable, as NAME=VALUE
	args    []string         // the command line, as it is parsed
	clock   func() time.Time // the real one; decisions use now
	running *cobra.Command   // nil until the command line is accepted
	spec    spec             // of the running command
	// brokerWait, if set, replaces --timeout as the time to wait for a broker that is not up yet.
	brokerWait *time.Duration
	// ifInterrupted is what a Ctrl-C at this point leaves, for a command that writes.
	ifInterrupted string
	// pacer limits the reads from the disks and the cluster, together, to --rate.
	pacer pace.Pacer
	// applying is held while a change is made and recorded.
	applying sync.Mutex
}

func newApp(streams ui.Streams, getenv func(string) string, clock func() time.Time) *app {
	return &app{
		ui:        ui.New(streams, getenv),
		settings:  &settings.File{},
		overrides: overridesFlag{},
		limits:    record.Limits{BatchBytes: record.DefaultBatchBytes, DecompressedBytes: record.DefaultDecompressedBytes},
		cluster:   live.Options{Timeout: live.DefaultTimeout},
		getenv:    getenv,
		clock:     clock,
	}
}

// now is the clock for every decision.
func (a *app) now() time.Time {
	if a.nowFlag.IsZero() {
		return a.clock()
	}
	return a.nowFlag
}

// report ends a check: it renders the result and returns the verdict, which is
// nil, a failure.Found or an error. Under --quiet a passed check prints nothing,
// but a listing, which has no such flag, always does.
func (a *app) report(result ui.Result, verdict error) error {
	if a.quiet && a.spec.finds != "" && verdict == nil {
		return nil
	}
	if err := a.ui.Render(result); err != nil {
		return err
	}
	return verdict
}

// renderAny renders the result, if there is one, even along with an error.
func (a *app) renderAny(result ui.Result, err error) error {
	if result == nil || reflect.ValueOf(result).IsZero() {
		return err
	}
	return errors.Join(err, a.ui.Render(result))
}

package cmd

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kdir/cmd/dropin"
	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/live"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/admin"
)

const dropInPrefix = "kafka-"

const dropInHelp = `

kdir takes this role through a link named TOOL or TOOL.sh, which
"make install-links" makes. Standard output is that of Kafka 4.4's tool, and
nothing asks for confirmation. A flag that kdir lacks is refused by name.
--version prints that release of Kafka, and "kdir version" kdir's own.`

const dropInWaits = `

It waits for a broker that is not up yet as long as Kafka's tool does, or for
--timeout, which may be bare milliseconds.`

const (
	dropInConditions = "It works through --bootstrap-server, or on a directory with the broker stopped."
	dropInExitCodes  = "\nExit codes: 0 done, 1 any failure."
)

func dropInTools() []dropin.Tool {
	return []dropin.Tool{
		dropin.Topics(),
		dropin.Configs(),
		dropin.LogDirs(),
		dropin.ConsumerGroups(),
		dropin.GetOffsets(),
		dropin.DeleteRecordsTool(),
		dropin.BrokerAPIVersions(),
	}
}

func isDropIn(c *cobra.Command) bool { return strings.HasPrefix(c.Name(), dropInPrefix) }

// dropIn builds the command that stands in for one of Kafka's tools.
func dropIn(a *app, tool dropin.Tool, s spec, read func(dropin.Line) (dropin.Job, error)) *cobra.Command {
	s.use, s.short, s.args = tool.Name, "Stand in for "+tool.Name+".sh, with its flags and its text", cobra.ArbitraryArgs
	s.live = liveInstead
	line := dropin.Line{}
	var job dropin.Job
	s.finishFlags = func() (err error) {
		if stray := a.running.Flags().NArg(); stray > 0 { // they are not quoted, since a blank may have split them from a password
			a.ui.Warn("skipping %s outside any flag, as Kafka's tool does; quote a value that holds a blank",
				ui.Count(stray, "word"))
		}
		// KDIR_OUTPUT and KDIR_QUIET must not change what an old script reads.
		a.ui.Format, a.quiet = ui.FormatKafka, false
		if a.dryRun {
			line["dry-run"] = nil
		}
		if job, err = read(line); a.dryRun && (job.Plan != nil || job.Edit != nil) {
			a.ui.Format = ui.FormatTable // Kafka's text has no way to say "would"
		}
		a.connectAsKafka(job.Patience)
		return err
	}
	s.impliesYes = func(plan change.Plan) bool { return job.ImpliesYes(plan) } //nolint:gocritic // job is read only once the flags are parsed
	c := a.command(s, func(ctx context.Context, _ []string) error { return job.Finish(a.ui.Out, runJob(ctx, a, job)) })
	names := strings.NewReplacer("TOOL", tool.Name)
	if s.needsCluster {
		setHelp(c, strings.TrimSpace(s.long)+names.Replace(dropInHelp), s.conditions()+dropInExitCodes)
	} else {
		setHelp(c, strings.TrimSpace(s.long)+dropInWaits+names.Replace(dropInHelp), dropInConditions+dropInExitCodes)
	}
	if timeout := c.Flags().Lookup("timeout"); s.needsCluster {
		timeout.Usage = "the longest wait for each answer"
	} else {
		timeout.Usage, timeout.DefValue = timeout.Usage+" (default as in Kafka's tool)", ""
	}
	c.Version = dropin.KafkaVersion
	c.SetVersionTemplate("{{.Version}}\n")
	resolve := c.PreRunE
	c.PreRunE = func(c *cobra.Command, args []string) error {
		if c.Flags().Changed("output") && a.ui.Format != ui.FormatKafka {
			return failure.Invalid("%s prints only Kafka's text; for --output, use kdir %s with a verb", tool.Name,
				strings.TrimPrefix(tool.Name, dropInPrefix))
		}
		if err := a.readClusterFlags(c, line); err != nil {
			return err
		}
		return resolve(c, args)
	}
	for _, option := range slices.Concat(tool.Actions, tool.Options) {
		flag := c.Flags().VarPF(lineFlag{line, option}, option.Name, "", option.Usage)
		if flag.Hidden = option.Refusal != ""; !option.TakesValue() {
			flag.NoOptDefVal = "true"
		}
	}
	return c
}

// readClusterFlags refuses a second cluster, where kdir's own commands take the last. It passes controllers on as the servers.
func (a *app) readClusterFlags(c *cobra.Command, line dropin.Line) error {
	count := func(flags ...string) (n int) {
		for _, word := range a.args {
			if name, _, _ := strings.Cut(word, "="); slices.Contains(flags, name) {
				n++
			}
		}
		return n
	}
	switch controllers := line[dropin.ControllerFlag]; {
	case count("--bootstrap-server", "--"+dropin.ControllerFlag) > 1:
		return failure.Invalid("the line names a cluster more than once; keep one flag, with commas between its servers")
	case count("--command-config") > 1:
		return failure.Invalid("--command-config is given more than once; keep one")
	case controllers != nil:
		a.cluster.Controllers = true
		return cmp.Or(
			checkValue("--"+dropin.ControllerFlag, "bootstrap-server", controllers[0]),
			c.Flags().Set("bootstrap-server", controllers[0]),
		)
	}
	return nil
}

// connectAsKafka takes :PORT for this machine, and gives a broker the time that Kafka's tool gives it.
func (a *app) connectAsKafka(patience dropin.Patience) {
	a.cluster.Servers = regexp.MustCompile(`(^|[,/ ]):(\d)`).ReplaceAllString(a.cluster.Servers, "${1}localhost:$2")
	a.cluster.AwaitRestart = !patience.TriesOnce
	switch {
	case patience.TriesOnce:
		a.brokerWait = new(time.Duration)
	case !a.running.Flags().Changed("timeout"):
		const requestTimeout = 30 * time.Second
		a.brokerWait = new(cmp.Or(patience.Limit, live.DefaultAPITimeout))
		a.cluster.Timeout, a.cluster.WaitAsConfigured = requestTimeout, patience.Limit == 0
	}
}

// lineFlag collects one of a tool's flags. The order matters, as kafka-configs pairs names with types by it.
type lineFlag struct {
	line   dropin.Line
	option dropin.Option
}

func (lineFlag) String() string { return "" }

func (f lineFlag) Type() string {
	if f.option.TakesValue() {
		return "stringArray"
	}
	return "bool"
}

func (f lineFlag) Set(text string) error {
	if text == leftOut {
		text = ""
	}
	if !f.option.TakesValue() {
		if on, err := strconv.ParseBool(text); !on {
			return err
		}
		f.line[f.option.Name] = nil
	}
	f.line[f.option.Name] = append(f.line[f.option.Name], text)
	f.line[dropin.Order] = append(f.line[dropin.Order], f.option.Name)
	return nil
}

// runJob runs a command line of one of the tools.
func runJob(ctx context.Context, a *app, job dropin.Job) error {
	for _, reading := range job.Readings {
		a.ui.Note("%s", reading)
	}
	switch {
	case job.Answer != nil:
		return a.ui.Render(job.Answer)
	case job.Look != nil:
		return a.lookAt(ctx, func(v *view.View) (ui.Result, error) { return job.Look(ctx, v) })
	case job.Read != nil:
		return a.look(ctx, func(v *view.View) error { return a.renderAny(job.Read(ctx, v)) })
	case job.Edit != nil:
		return a.runPlan(ctx, func(v *view.View, guard *removal.Guard) (change.Plan, error) { return job.Edit(ctx, v, guard) })
	}
	var plan *admin.Plan
	administer := a.administer
	if job.Creates {
		administer = a.administerOrCreate
	}
	err := administer(ctx, func(editor *admin.Editor) (_ *admin.Plan, err error) {
		plan, err = job.Plan(ctx, editor)
		return plan, err
	})
	if err != nil {
		return err
	}
	// Kafka's text has no room for the rest, so it goes to standard error.
	if plan.NewNode != "" && !a.dryRun {
		a.ui.Note("There was no Kafka data, so a new node was made: %s", plan.NewNode)
	}
	for _, step := range plan.Steps {
		for _, risk := range step.Warnings {
			a.ui.Warn("%s", risk)
		}
	}
	return nil
}

package cmd

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/balance"
)

// balanceFlags are those of the commands that have Kafka move replicas.
type balanceFlags struct {
	balance.Options
	broker *int32
	cancel bool
}

func newBalanceFlags() *balanceFlags { return &balanceFlags{Options: balance.DefaultOptions()} }

func (f *balanceFlags) addRunFlags(flags *pflag.FlagSet) {
	flags.Var(
		parsedFlag[balance.Throttle]{
			&f.Throttle,
			"RATE",
			parseThrottle,
			func(t balance.Throttle) string { return formatDefaultSize(t.Rate) + "/s" },
		},
		"throttle",
		"the bytes a second that each running broker may copy, or unlimited; the default gives way to a rate that is set",
	)
	flags.BoolVar(&f.cancel, "cancel", false, "undo the moves that kdir has in flight, and remove its throttles")
}

func (f *balanceFlags) addPlanFlags(flags *pflag.FlagSet) {
	flags.Var(parsedFlag[float64]{&f.Tolerance, "PERCENT", parseTolerance, units.FormatPercent}, "tolerance",
		"how far from its share a broker or dir may be")
	flags.Var(spaceFlag(&f.KeepFree), "keep-free", "what no move may take of a disk: a percentage or a size")
}

func (f *balanceFlags) addBroker(flags *pflag.FlagSet) {
	flags.Func("broker", "the `ID` of the running broker whose dirs these are", func(text string) error {
		id, err := parseBrokerID(text)
		f.broker = &id
		return err
	})
}

func parseBrokerID(text string) (int32, error) {
	id, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
	if err != nil || id < 0 {
		return 0, fmt.Errorf("%.80q is not a broker's id, such as 1", text)
	}
	return int32(id), nil
}

// addBrokerList adds a flag that takes ids, repeated or separated by commas.
func addBrokerList(flags *pflag.FlagSet, target *[]int32, name, usage string) {
	flags.Func(name, usage, func(text string) error {
		for piece := range strings.SplitSeq(text, ",") {
			id, err := parseBrokerID(piece)
			if err != nil {
				return err
			}
			if !slices.Contains(*target, id) {
				*target = append(*target, id)
			}
		}
		return nil
	})
}

func parseThrottle(text string) (balance.Throttle, error) {
	size := strings.TrimSuffix(strings.TrimSpace(text), "/s")
	if strings.EqualFold(size, "unlimited") || size == "-1" {
		return balance.Throttle{Chosen: true}, nil
	}
	if bitsASecond.MatchString(size) {
		return balance.Throttle{}, errBitsASecond(text)
	}
	// Under this, the copy of a single batch would hold up all others for minutes.
	const slowest = 1000
	rate, err := units.ParseSize(size)
	if err != nil || rate < slowest {
		return balance.Throttle{}, fmt.Errorf("%.80q is not a rate of 1kB/s or more: write one such as 50MB/s, or unlimited",
			text)
	}
	return balance.Throttle{Rate: rate, Chosen: true}, nil
}

func parseTolerance(text string) (float64, error) {
	percent, err := units.ParsePercent(text)
	if err == nil && percent >= 100 {
		err = fmt.Errorf("%.80q lets a broker stay empty: give less than 100%%", text)
	}
	return percent / 100, err
}

// moveLive is the path of every command that has Kafka move replicas.
func (f *balanceFlags) moveLive(ctx context.Context, a *app, makePlan func(*view.View) (*balance.Plan, error)) error {
	if !a.live() {
		return errNeedsCluster
	}
	return a.runPlan(ctx, func(v *view.View, _ *removal.Guard) (change.Plan, error) {
		if f.cancel {
			return balance.PlanCancel(ctx, v)
		}
		return makePlan(v)
	})
}

// finish makes -o kafka a dry run, since that JSON is for Kafka's tool to execute.
func (f *balanceFlags) finish(a *app) {
	f.Filter, a.dryRun = a.filter, a.dryRun || a.ui.Format == ui.FormatKafka
}

func (f *balanceFlags) balanceLiveDirs(ctx context.Context, a *app, broker chosenBroker, goal balance.DirGoal) error {
	goal.Broker = broker.id
	return f.moveLive(ctx, a, func(v *view.View) (*balance.Plan, error) {
		if broker.node == nil {
			return balance.PlanDirs(ctx, v, goal, f.Options)
		}
		if err := v.Client.CheckMember(broker.node); err != nil {
			return nil, err
		}
		goal.To = absolute(goal.To)
		for i, path := range goal.Drain {
			goal.Drain[i] = absolute(path)
		}
		return balance.PlanDirs(ctx, v, goal, f.Options)
	})
}

// absolute spells a local path as a broker reports it.
func absolute(path string) string {
	if whole, err := filepath.Abs(path); err == nil && path != "" {
		return whole
	}
	return path
}

package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/store"
)

// look runs use with the command's View. It takes no lock. An answer that leaves out a disk is a failure.
func (a *app) look(ctx context.Context, use func(*view.View) error) error {
	return a.withView(ctx, false, func(v *view.View, _ *store.Writer) error {
		err := use(v)
		if a.spec.checksDirs || errors.Is(err, view.ErrNotMounted) {
			return err
		}
		return errors.Join(err, v.DirGaps().Join())
	})
}

// lookAtEach runs use with a View of the node and one of the cluster, either of which
// is nil if it was not named. Beside a node, a cluster that does not answer is unknown.
func (a *app) lookAtEach(ctx context.Context, use func(node *view.View, cluster *view.Fact[*view.View]) error) error {
	source := view.Source{Filter: a.filter, Limits: a.limits, Now: a.now(), Progress: a.ui.Progress, Suggest: a.suggesters()}
	var node *view.View
	if a.namesDirs() || !a.live() {
		nodes, _, err := a.openNodes(false)
		if err != nil {
			return err
		}
		onDisk := source
		onDisk.Nodes = nodes
		node = view.New(onDisk)
	}
	if !a.live() {
		return use(node, nil)
	}
	var err error
	source.Client, err = a.dial(ctx, node == nil)
	defer source.Client.Close()
	switch {
	case node != nil && errors.Is(err, live.ErrUnreachable):
		return use(node, new(view.Unknown[*view.View](err)))
	case err == nil && node != nil:
		err = source.Client.CheckMember(node.Node())
	}
	if err != nil {
		return err
	}
	return use(node, new(view.Known(view.New(source))))
}

// live reports whether the command has a running cluster to ask. Only this file decides what is opened, and the View's Mode follows from that.
func (a *app) live() bool { return a.cluster.Servers != "" }

// onDisk reports whether the command works on a node's files.
func (a *app) onDisk() bool { return a.spec.live != liveInstead || !a.live() }

// withView builds the one View. With lock, use gets the node's writer too, unless the brokers make the change.
func (a *app) withView(ctx context.Context, lock bool, use func(*view.View, *store.Writer) error) (err error) {
	source := view.Source{Filter: a.filter, Limits: a.limits, Now: a.now(), Progress: a.ui.Progress, Suggest: a.suggesters()}
	through, err := a.goesThroughCluster()
	switch {
	case err != nil:
		return err
	case a.liveOnly && !through:
		if !a.quiet {
			a.ui.Note("The broker is not running, so --live-only leaves it alone.")
		}
		return nil
	case through && a.guards.BackupDir != "" && a.spec.removes == removesRecords && !isDropIn(a.running): // the others remove records only at times
		return removal.ErrLiveBackup
	}
	var writer *store.Writer
	if a.onDisk() {
		if source.Nodes, writer, err = a.openNodes(lock && !through); err != nil {
			return err
		}
	}
	source.Reopen = func() (store.Cluster, error) {
		nodes, _, err := a.openNodes(false)
		return nodes, err
	}
	if writer != nil {
		defer func() { err = errors.Join(err, writer.Close()) }()
	}
	source.Client, err = a.connect(ctx, source.Nodes)
	if errors.Is(err, live.ErrUnreachable) && ctx.Err() == nil && a.spec.checksDirs && a.spec.live == liveBeside {
		source.Unreached = err // a check of the files matters most when the whole cluster is down
	} else if err != nil {
		return err
	}
	defer source.Client.Close()
	v, err := a.withPolicy(ctx, view.New(source))
	if err != nil {
		return err
	}
	if through && !v.Live() {
		return errors.New("the broker has stopped just now; run the command again")
	}
	if a.spec.writes && slices.ContainsFunc(a.filter.Topics, filter.IsPattern) {
		if err := v.TopicGaps(ctx, a.filter).Err(); err != nil {
			return fmt.Errorf("a wildcard may match more topics than kdir can see, as %w; get that right, or name each topic",
				err)
		}
	}
	a.ui.Target = a.nameTarget(v)
	return use(v, writer)
}

// goesThroughCluster reports whether the brokers, and not kdir, would make the command's change.
func (a *app) goesThroughCluster() (bool, error) {
	switch {
	case a.liveOnly && !a.live():
		return false, failure.Invalid("--live-only applies only with --bootstrap-server: add that, or leave it out")
	case a.spec.live != liveThrough || !a.live():
		return !a.onDisk(), nil
	}
	node, err := a.open()
	return err == nil && node.Running(), err
}

// chosenBroker is the broker that a command about one broker's dirs works through.
type chosenBroker struct {
	id *int32 // nil if none was named
	// node is set if it was named by its own dirs, on this machine.
	node *store.Node
}

// chooseBroker settles a command that needs either the dirs or the cluster. Given
// both, it takes the cluster while the node's broker runs, and its files while it is stopped.
func (a *app) chooseBroker(named *int32) (chosenBroker, error) {
	chosen := chosenBroker{id: named}
	if a.namesDirs() && (a.live() || named != nil) {
		node, err := a.open()
		if err != nil {
			return chosen, err
		}
		identity, err := node.Identity()
		switch isOwn := named == nil || *named == identity.NodeID; {
		case err != nil:
			return chosen, err
		case !isOwn && !a.live():
			return chosen, failure.Invalid("--broker is %d, but the directories are those of node %d", *named, identity.NodeID)
		case isOwn && node.Running():
			chosen = chosenBroker{&identity.NodeID, node}
		case isOwn:
			a.cluster.Servers = ""
		}
	}
	if a.live() || !a.namesDirs() {
		a.spec.live = liveInstead
	}
	return chosen, nil
}

// connect returns nil if there is no cluster to ask.
func (a *app) connect(ctx context.Context, nodes store.Cluster) (*live.Client, error) {
	if !a.live() {
		return nil, nil
	}
	// A check goes on without the cluster, and a stopped node's lock must not keep its broker from starting.
	client, err := a.dial(ctx, len(nodes) == 0 || nodes[0].Running() && !a.spec.checksDirs)
	// A node that is a whole cluster by itself has nobody to ask while it is stopped.
	if errors.Is(err, live.ErrUnreachable) && len(nodes) > 0 && !nodes[0].Running() && nodes[0].Standalone() {
		return nil, nil
	}
	return client, err
}

func (a *app) withPolicy(ctx context.Context, v *view.View) (_ *view.View, err error) {
	if a.spec.policy == 0 {
		return v, nil
	}
	options := policy.Options{Filter: a.filter, Settings: a.settings, AssumeDefaults: a.policy.assumeDefaults, Getenv: a.getenv}
	if a.spec.policy == policyFillsGaps {
		options.Filter = filter.Filter{} // so no topic counts as named
	}
	if options.Overrides, err = config.ParsePairs(a.policy.configs); err != nil {
		return nil, failure.Invalid("--config: %w", err)
	}
	if v.Client != nil && v.Node() != nil {
		if options.Cluster, err = policy.Consult(ctx, v.Client, v.Node()); err != nil {
			return nil, err
		}
	}
	return v.WithPolicy(options)
}

// nameTarget says what a change is about, for prompts and reports.
func (a *app) nameTarget(v *view.View) (name string) {
	if v.Live() {
		return fmt.Sprintf("cluster %s at %s", v.Client.ClusterID, a.cluster.Servers)
	}
	name = strings.Join(absolutePaths(v.Node()), ", ")
	if id, err := v.Node().Identity(); err == nil {
		return fmt.Sprintf("node %d in %s", id.NodeID, name)
	}
	return name
}

func absolutePaths(node *store.Node) (paths []string) {
	for _, dir := range node.Dirs {
		path, _ := filepath.Abs(dir.Path) // it fails only without a working directory
		paths = append(paths, cmp.Or(path, dir.Path))
	}
	return paths
}

// open reads the node that the flags name, without a lock.
func (a *app) open() (*store.Node, error) {
	nodes, _, err := a.openNodes(false)
	if err != nil {
		return nil, err
	}
	return nodes[0], nil
}

func (a *app) openNodes(lock bool) (nodes store.Cluster, writer *store.Writer, err error) {
	options, err := a.storeOptions()
	var node *store.Node
	switch {
	case err != nil:
		return nil, nil, err
	case a.spec.joinsNodes:
		nodes, err = store.OpenCluster(options)
		return nodes, nil, err
	case !lock:
		node, err = store.Open(options)
	default:
		if writer, err = store.Lock(options); err == nil {
			node = writer.Node
		}
	}
	// The replicas of several nodes must not pass for one node's partitions.
	if err == nil && !a.spec.checksDirs {
		err = node.CheckOneNode()
	}
	if err != nil && writer != nil {
		return nil, nil, errors.Join(err, writer.Close())
	}
	return store.Cluster{node}, writer, err
}

// namesDirs reports whether the user has said where the node is.
func (a *app) namesDirs() bool {
	return len(a.logDirs) > 0 || a.serverProperties != "" || a.overrides["log.dirs"] != "" || a.overrides["log.dir"] != ""
}

// reading is how any directory is read, the node's or another.
func (a *app) reading() store.Options { return store.Options{Limits: a.limits, Pace: a.pace} }

func (a *app) storeOptions() (store.Options, error) {
	const missing = "no directory was named: pass --log-dir DIR or --server-properties FILE, or set KDIR_LOG_DIR"
	switch {
	case a.namesDirs():
		options := a.reading()
		options.LogDirs = a.logDirs
		options.ServerProperties = a.serverProperties
		options.Overrides = a.overrides
		options.KeepUnreadable = a.spec.checksDirs
		return options, nil
	case a.spec.live == liveInstead, a.spec.live == liveEither, a.spec.orCluster:
		return store.Options{}, failure.Invalid(missing + "; or reach a running cluster with --bootstrap-server HOST:PORT")
	}
	return store.Options{}, failure.Invalid(missing)
}

func (a *app) warnOf(v *view.View) {
	for _, warning := range v.Policy.Warnings() {
		a.ui.Warn("%s", warning)
	}
}

// warnOfGaps says what a plain listing leaves out without failing.
func (a *app) warnOfGaps(gaps view.Gaps) {
	if err := gaps.Expected().Err(); err != nil {
		a.ui.Warn("this list may be short: %s", failure.Text(err))
	}
}

// lookAtSnapshot is the path of the commands that compute from sizes, offsets and ages.
func (a *app) lookAtSnapshot(ctx context.Context, request view.Request, use func(*view.Snapshot) error) error {
	return a.look(ctx, func(v *view.View) error {
		snapshot, err := v.Snapshot(ctx, request)
		if err != nil {
			return err
		}
		return use(snapshot)
	})
}

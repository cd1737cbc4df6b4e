package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"kdir/pkg/base/failure"
	"kdir/store"
)

func (s flagSource) namesDirs() bool {
	return len(s.values["log-dir"])+len(s.values["server-properties"]) > 0 ||
		slices.ContainsFunc(s.values["override"], func(pair string) bool {
			return strings.HasPrefix(pair, "log.dirs=") || strings.HasPrefix(pair, "log.dir=")
		})
}

func (s flagSource) namesCluster() bool { return len(s.values["bootstrap-server"]) > 0 }

// resolveTarget takes the target whole from the first of the sources that names
// one. So a test directory never leads to the cluster that a variable names, and
// one cluster's credentials are never sent to another.
func (r resolver) resolveTarget(s spec, sources []flagSource) error {
	typed, use := sources[0], s.live
	r.typed = map[string]bool{}
	for name := range typed.values {
		r.typed[name] = true
	}
	for _, name := range liveFlags {
		if use == 0 && typed.values[name] != nil {
			return fmt.Errorf("--%s does not apply: this command never talks to a cluster", name)
		}
	}
	if use == liveInstead && typed.namesCluster() && (typed.namesDirs() || r.flags.Changed("override")) {
		return errors.New("this command works on a directory or through --bootstrap-server, not both: drop one")
	}
	first := slices.IndexFunc(sources, func(s flagSource) bool { return s.namesDirs() || s.namesCluster() })
	switch {
	case first < 0:
		first = len(sources) - 1
	case s.prefersDirs && sources[first].namesDirs():
		return fillDirs(r.flags, sources)
	case use != 0 && sources[first].namesCluster():
		// A directory may then come from elsewhere: the cluster's id must be its own.
		return cmp.Or(r.fillCluster(sources, sources[first]), fillDirs(r.flags, sources))
	}
	// A user who gave credentials meant a cluster, and not a directory that happens to be named.
	if use != 0 && slices.ContainsFunc(sources[:first+1], func(s flagSource) bool { return s.values["command-config"] != nil }) {
		return errors.New(
			"--command-config is for a running cluster: add --bootstrap-server HOST:PORT, or drop it to work on a directory",
		)
	}
	return fillDirs(r.flags, sources)
}

// takeWholeCluster is for an orCluster command that has a cluster and no node. A line that was written for one node must
// not change every replica just because that node's variable is missing.
func (a *app) takeWholeCluster() error {
	const nameNode = "pass --log-dir DIR or --server-properties FILE"
	switch {
	case a.liveOnly:
		return failure.Invalid("--live-only is about one broker, but no directory was named: " + nameNode)
	case a.typed["override"]:
		return failure.Invalid("--override is about one broker, but no directory was named: " + nameNode)
	case a.spec.writes && !a.typed["bootstrap-server"] && !a.typed["context"]:
		return failure.Invalid("no directory was named: %s. To change every replica in the cluster that a variable or "+
			"kdir.toml names, pass --bootstrap-server %s", nameNode, a.cluster.Servers)
	}
	a.spec.live, a.ui.NodeFlags = liveInstead, a.suggesters().Both.NodeFlags
	return nil
}

func (r resolver) fillCluster(sources []flagSource, target flagSource) error {
	for _, s := range sources {
		servers := s.values["bootstrap-server"]
		if servers == nil || slices.Equal(servers, target.values["bootstrap-server"]) {
			if err := s.fill(flagsWith(r.flags, aboutCluster)); err != nil {
				return err
			}
		} else if s.values["command-config"] != nil && !r.flags.Changed("command-config") {
			r.ui.Warn("%s is for %s, so it is not used; pass --command-config if this cluster needs it",
				s.label("command-config"), servers[0])
		}
	}
	return nil
}

// fillDirs skips a weaker source that is about another node than the target.
func fillDirs(flags *pflag.FlagSet, sources []flagSource) error {
	var stronger []flagSource
	for _, s := range sources {
		if s.namesDirs() && slices.ContainsFunc(stronger, s.contradicts) {
			continue
		}
		if s.namesDirs() {
			stronger = append(stronger, s)
		}
		if err := s.fill(flagsWith(flags, aboutDirs)); err != nil {
			return err
		}
	}
	return nil
}

func (s flagSource) contradicts(other flagSource) bool {
	own, others := s.dirs(), other.dirs()
	return len(own) > 0 && len(others) > 0 && !shareFile(own, others)
}

// dirs returns the directories that the source leads to. A server.properties may name none.
func (s flagSource) dirs() []string {
	if dirs := s.values["log-dir"]; dirs != nil {
		return dirs
	}
	options := store.Options{
		ServerProperties: strings.Join(s.values["server-properties"], ""),
		Overrides:        overridesFlag{},
		KeepUnreadable:   true,
	}
	_ = overridesFlag(options.Overrides).addWeaker(s.values["override"], "") // fill reports a bad pair
	node, err := store.Open(options)
	if err != nil {
		return nil
	}
	return absolutePaths(node)
}

func shareFile(paths, others []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && slices.ContainsFunc(others, func(other string) bool {
			otherInfo, err := os.Stat(other)
			return err == nil && os.SameFile(info, otherInfo)
		})
	})
}

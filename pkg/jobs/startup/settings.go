package startup

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kdir/pkg/core/config"
	"kdir/store"
)

// property returns a static setting, or "".
func (s *survey) property(key string) string { return strings.TrimSpace(s.node.Static.Values[key]) }

// underZooKeeper needs evidence of ZooKeeper, since an empty dir may as well be a controller's lost disk.
func (s *survey) underZooKeeper() bool {
	return !s.node.IsKRaft() && (s.property("zookeeper.connect") != "" || len(s.node.Partitions()) > 0)
}

// controllerOnly reports whether the node is a dedicated controller, which loads no partition.
func (s *survey) controllerOnly() bool {
	if roles := s.property("process.roles"); roles != "" {
		return roles == "controller"
	}
	return s.knowsAssignments() && len(s.node.Partitions()) == 0 && len(s.metadata.Brokers) > 0 &&
		s.metadata.Brokers[s.self.NodeID] == nil &&
		slices.Contains(s.metadata.VoterIDs, s.self.NodeID)
}

// brokerOnly reports whether the settings show a KRaft node that is no controller.
func (s *survey) brokerOnly() bool { return s.property("process.roles") == "broker" }

func (s *survey) checkSettings() {
	static := s.node.Static
	layers, _ := config.ForNode(s.node) // checkMetadata reports unreadable metadata
	if s.node.ServerProperties == nil {
		s.unchecked("the settings (pass --server-properties)")
	} else {
		s.checked("the settings, by the rules of Kafka " + layers.StaticReleases())
	}
	if provided := layers.ProvidedKeys(); len(provided) > 0 {
		s.unchecked("what config providers fill in (" + strings.Join(provided, ", ") + ")")
	}
	for _, setting := range layers.CheckStatic(s.node.ServerProperties != nil) {
		if setting.OnlyOn != "" {
			s.unknown(
				fmt.Sprintf("The node's files do not show its release. Kafka %s would refuse %s: %s.", setting.OnlyOn,
					setting.Place, setting.Reason),
			)
			continue
		}
		s.addAt(
			nil,
			&Finding{
				Kind:   InvalidSetting,
				Effect: BlocksStart,
				Path:   setting.Place,
				Detail: setting.Reason,
				Advice: "Correct the setting.",
			},
		)
	}
	ignored := func(place, detail string) {
		s.addAt(
			nil,
			&Finding{
				Kind:   IgnoredSetting,
				Effect: Warning,
				Path:   place,
				Detail: detail,
				Advice: "Correct or remove the line. Until then the broker goes by another value.",
			},
		)
	}
	for _, miss := range config.Misspelt(static.Values) {
		ignored(static.Place(), miss.String())
	}
	for _, key := range slices.Sorted(maps.Keys(static.Values)) {
		if strings.HasPrefix(key, "-") || key == "export" {
			ignored(static.Place(), fmt.Sprintf("Kafka ignores the line that begins with %.40q, which belongs in a shell", key))
		}
	}
	if dir := s.shadowedLogDir(); dir != "" {
		ignored(
			static.Place("log.dir"),
			fmt.Sprintf("log.dirs overrides log.dir, so the broker keeps its partitions in %s and none in %s",
				s.property("log.dirs"), dir),
		)
	}
	s.checkTopicConfigs(cmp.Or(layers.Version, config.Version39)) // 3.9 has the wider ranges
}

// shadowedLogDir returns a directory that log.dir names in vain, or "".
func (s *survey) shadowedLogDir() string {
	if s.property("log.dirs") == "" {
		return ""
	}
	inUse := strings.Split(s.property("log.dirs"), ",")
	for dir := range strings.SplitSeq(s.property("log.dir"), ",") {
		dir = strings.TrimSpace(dir)
		if dir != "" &&
			!slices.ContainsFunc(inUse, func(other string) bool { return store.SamePath(strings.TrimSpace(other), dir) }) {
			return dir
		}
	}
	return ""
}

// checkTopicConfigs finds values that a controller replays unseen, and on which the broker cannot open a log.
func (s *survey) checkTopicConfigs(release config.Version) {
	if s.metadata == nil {
		return
	}
	seen := map[string]bool{}
	for _, p := range s.node.Partitions() {
		if seen[p.Topic] {
			continue
		}
		seen[p.Topic] = true
		for key, value := range s.metadata.TopicConfigs[p.Topic] {
			if err := config.CheckValue(release, key, value); err != nil && config.IsTopicKey(key) {
				s.addAt(
					nil,
					&Finding{
						Kind:   InvalidSetting,
						Effect: BlocksStart,
						Path:   s.metadata.Log.Path,
						Detail: fmt.Sprintf("for the topic %s, %v", p.Topic, err),
						Advice: "Set a valid value with kdir configs alter; in a larger cluster, with --bootstrap-server.",
					},
				)
			}
		}
	}
}

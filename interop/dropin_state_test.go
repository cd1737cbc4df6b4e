//go:build interop

package interop

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/interop/internal/kafka"
)

// markerClient has the quota by which dropInTriplets.settle knows that a broker has caught up.
const markerClient = "marker"

// clusterFacts is everything that a line of Kafka's tools can change, one fact to a string.
type clusterFacts []string

func (f *clusterFacts) add(words ...any) { *f = append(*f, fmt.Sprintln(words...)) }

func (f clusterFacts) without(other clusterFacts) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(f), func(fact string) bool { return slices.Contains(other, fact) }), "")
}

// factsOf asks a broker with a client that is not kdir's.
func factsOf(node *kafka.Node) (facts clusterFacts, err error) {
	err = errors.Join(facts.addTopics(node), facts.addConfigs(node), facts.addClients(node), facts.addCommits(node))
	slices.Sort(facts)
	return facts, err
}

func (f *clusterFacts) addTopics(node *kafka.Node) error {
	topics, err := node.Admin().ListTopics(node.Context())
	topics.EachPartition(func(p kadm.PartitionDetail) { f.add("replicas", p.Topic, p.Partition, p.Replicas) })
	starts, startsErr := node.Admin().ListStartOffsets(node.Context(), "orders")
	starts.Each(func(o kadm.ListedOffset) { f.add("log start", o.Topic, o.Partition, o.Offset) })
	return errors.Join(err, startsErr, starts.Error())
}

func (f *clusterFacts) addConfigs(node *kafka.Node) error {
	client := node.Admin()
	topics, err := client.ListTopics(node.Context())
	request := &kmsg.DescribeConfigsRequest{}
	for kind, names := range map[kmsg.ConfigResourceType][]string{
		kmsg.ConfigResourceTypeTopic:         topics.Names(),
		kmsg.ConfigResourceTypeBroker:        {"1"},
		kmsg.ConfigResourceTypeGroupConfig:   {"billing"},
		kmsg.ConfigResourceTypeClientMetrics: {"basic"},
	} {
		for _, name := range names {
			resource := kmsg.DescribeConfigsRequestResource{ResourceType: kind, ResourceName: name}
			request.Resources = append(request.Resources, resource)
		}
	}
	asker := node.Client()
	defer asker.Close()
	described, describeErr := request.RequestWith(node.Context(), asker)
	if describeErr != nil {
		return describeErr
	}
	for _, resource := range described.Resources {
		for _, c := range resource.Configs {
			if c.Value != nil && c.Source != kmsg.ConfigSourceDefaultConfig && c.Source != kmsg.ConfigSourceStaticBrokerConfig {
				f.add("config", resource.ResourceName, c.Name, *c.Value, c.Source)
			}
		}
	}
	return err
}

func (f *clusterFacts) addClients(node *kafka.Node) error {
	quotas, err := node.Admin().DescribeClientQuotas(node.Context(), false, nil)
	for _, quota := range quotas {
		var parts []string
		for _, part := range quota.Entity {
			parts = append(parts, part.String())
		}
		slices.Sort(parts)
		for _, value := range quota.Values {
			if !slices.Contains(parts, "client-id="+markerClient) {
				f.add("quota", parts, value)
			}
		}
	}
	users, usersErr := node.Admin().DescribeUserSCRAMs(node.Context())
	for _, user := range users {
		for _, credential := range user.CredInfos {
			f.add("credential", user.User, credential)
		}
	}
	return errors.Join(err, usersErr)
}

func (f *clusterFacts) addCommits(node *kafka.Node) error {
	groups, err := node.Admin().ListGroups(node.Context())
	for _, group := range groups.Groups() {
		commits, fetchErr := node.Admin().FetchOffsets(node.Context(), group)
		commits.Each(func(o kadm.OffsetResponse) { f.add("commit", group, o.Topic, o.Partition, o.At) })
		err = errors.Join(err, fetchErr, commits.Error())
	}
	return err
}

// fileSizes changes with anything that kdir writes to a node, since it appends or replaces whole files.
func fileSizes(t *testing.T, dir string) string {
	var sizes strings.Builder
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() && info.Name() != ".lock" {
			fmt.Fprintln(&sizes, path, info.Size(), info.ModTime())
		}
		return err
	}))
	return sizes.String()
}

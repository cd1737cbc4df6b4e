package cmd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/jobs/metadata"
	"kdir/store"
	"kdir/store/kraft"
)

func metadataRecover(a *app) *cobra.Command {
	var options metadata.Options
	var topicIDs, partitions []string
	c := a.command(spec{
		use:   "recover",
		short: "Make a new controller from what survives, after the quorum is lost",
		long: `
Makes the directory of the controller in --server-properties. Do not format it.
Name every broker and surviving controller with --from: its server.properties,
a log dir, or a file from kdir metadata backup. They may be running.

It takes the best copy of the metadata, with what is legible after any damage,
and corrects it from the partitions. With no copy left, it rebuilds the topics
from the partitions alone. Kafka's own get the configs that Kafka gives them, and
the others keep every record until you set theirs again. It renames -stray dirs
back on stopped brokers, changes no broker's metadata, and keeps what it replaces.
It ends with the steps to take next; docs/runbooks/lost-controllers.md has more.`,
		examples: `
kdir metadata recover --server-properties controller.properties \
  --from broker1.kdir --from broker2.kdir --from broker3.kdir \
  --initial-controllers 101@c1:9093,102@c2:9093,103@c3:9093 --dry-run

# Each further controller gets the first one's snapshot, from a backup of it
kdir metadata recover --server-properties controller2.properties --from recovered.kdir`,
		writes: true,
		finishFlags: func() (err error) {
			if options.TopicIDs, err = parseTopicIDs(topicIDs); err != nil {
				return err
			}
			if options.Partitions, err = parsePartitionCounts(partitions); err != nil {
				return err
			}
			options.Now = a.now()
			return nil
		},
	}, func(ctx context.Context, _ []string) error {
		return recoverMetadata(ctx, a, options)
	})
	flags := c.Flags()
	flags.StringArrayVar(&options.From, "from", nil, "a survivor's server.properties, log dir or backup `PATH`; repeatable")
	flags.StringVar(&options.InitialControllers, "initial-controllers", "",
		"the voters of a dynamic quorum, as a `LIST` of ID@HOST:PORT[:DIRECTORY_ID]")
	flags.Var(brokerIDsFlag{partitionsFlag{&options.LostBrokers}}, "lost-broker",
		"broker `N` and its data are permanently gone, so others lead; repeatable")
	flags.StringArrayVar(&topicIDs, "topic-id", nil, "of several topics with one name, keep the one with this `ID`; repeatable")
	flags.StringArrayVar(&partitions, "partitions", nil, "`TOPIC=N`, if its last partitions have no copy left; repeatable")
	flags.Var(wholeNumberFlag(&options.MetadataVersion, 1), "metadata-version",
		"the level `N` if no metadata is left; the default, 21, needs Kafka 3.9 or later")
	return c
}

// recoverMetadata opens the node itself, as its dirs may not exist yet.
func recoverMetadata(ctx context.Context, a *app, options metadata.Options) (err error) {
	opened, err := a.storeOptions()
	if err != nil {
		return failure.Invalid("name the new controller with --server-properties FILE, and the survivors with --from")
	}
	opened.KeepUnreadable = true
	node, err := store.Open(opened)
	if err != nil {
		return err
	}
	var writer *store.Writer
	if !a.dryRun {
		if writer, err = store.Lock(opened); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, writer.Close()) }()
		node = writer.Node
	}
	p, err := metadata.NewPlan(ctx, node, opened, options)
	if err != nil {
		return err
	}
	a.ui.Target = fmt.Sprintf("node %d in %s", p.NodeID, strings.Join(absolutePaths(node), ", "))
	return a.applyPlan(ctx, p, nil, writer)
}

// brokerIDsFlag reads numbers as partitionsFlag does.
type brokerIDsFlag struct{ partitionsFlag }

func (f brokerIDsFlag) Set(text string) error {
	var id int32
	err := wholeNumberFlag(&id, 0).Set(text)
	*f.target = append(*f.target, id)
	return err
}

func parseTopicIDs(texts []string) (ids []kraft.UUID, err error) {
	for _, text := range texts {
		id, err := kraft.ParseUUID(strings.TrimSpace(text))
		if err != nil {
			return nil, failure.Invalid("--topic-id: %w", err)
		}
		ids = append(ids, id)
	}
	return ids, nil
}

func parsePartitionCounts(pairs []string) (map[string]int32, error) {
	counts := map[string]int32{}
	for _, pair := range pairs {
		var count int32
		topic, number, _ := strings.Cut(pair, "=")
		if err := wholeNumberFlag(&count, 1).Set(number); err != nil || count > metadata.MaxPartitions {
			return nil, failure.Invalid("--partitions: %q is not TOPIC=N, with N from 1 to %d", pair, metadata.MaxPartitions)
		}
		counts[strings.TrimSpace(topic)] = count
	}
	return counts, nil
}

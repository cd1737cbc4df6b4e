package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/jobs/admin"
)

func topicsApply(a *app) *cobra.Command {
	var paths []string
	var options admin.ApplyOptions
	c := a.command(spec{
		use:   "apply -f FILE",
		short: "Make topics, their configs and ACLs match a file",
		live:  liveInstead,
		long: `Create the topics that a TOML file names, add partitions, set configs and add
ACLs until they match it, and show the difference:

  [topics.orders]
  partitions = 6
  configs = { "cleanup.policy" = "delete", "retention.ms" = "7d" }

  [topics."logs-*"]               # every such topic; it creates none
  configs = { "retention.bytes" = "10GB" }

  [[acls]]                        # the flags of kdir acls add
  allow-principal = "User:ann"
  topic = "orders"
  operation = ["Read", "Write"]

Of several files, the later one wins where they differ. Their ACLs add up.

A config that lets the broker remove records that it keeps today needs --yes.
It never deletes a topic or an ACL. With --strict, a topic that the file does
not name is drift, and so is such an ACL if the file has any; such a config is
deleted, which needs --yes too. If the file holds an invalid value, nothing
changes. A topic with more partitions or other replicas than the file says is
reported, and the rest is applied. Like kdir topics create, it makes a --log-dir
that is missing or empty, with an authorizer if the file has ACLs.`,
		examples: `kdir topics apply --log-dir /var/lib/kafka -f topics.toml

# In CI: exit 3 on drift
kdir topics apply --log-dir /var/lib/kafka -f topics.toml --dry-run`,
		writes:  true,
		removes: mayLoseRecords,
		finds:   "with --dry-run, the topics or ACLs differ from the file",
	}, func(ctx context.Context, _ []string) error {
		if len(paths) == 0 {
			return failure.Invalid("no file was named: pass -f FILE")
		}
		file, err := a.readTOML(paths)
		if err != nil {
			return err
		}
		if len(file.Topics) == 0 && file.ACLs == nil {
			return failure.Invalid("%s names no topic: add a [topics.NAME] table", file.Path)
		}
		return a.administerOrCreate(ctx, func(editor *admin.Editor) (*admin.Plan, error) {
			return options.Plan(ctx, editor, file)
		})
	})
	c.Flags().StringArrayVarP(&paths, "file", "f", nil, "a TOML `FILE` of topics, or - for standard input; repeatable")
	c.Flags().BoolVar(&options.Strict, "strict", false, "count what the file does not name as drift")
	c.Flags().BoolVar(&options.FitReplicas, "fit-replicas", false,
		"lower replication factors and min.insync.replicas to the number of brokers")
	return c
}

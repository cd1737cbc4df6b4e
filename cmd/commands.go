package cmd

import "github.com/spf13/cobra"

// constructor builds one command.
type constructor func(*app) *cobra.Command

// group is a noun and its verbs.
type group struct {
	name, short string
	verbs       []constructor
}

// verbGroups lists every command that has verbs, in the order of the help.
func verbGroups() []group {
	return []group{
		{
			name:  "topics",
			short: "List, change, back up and restore topics",
			verbs: []constructor{
				topicsList,
				topicsDescribe,
				topicsCreate,
				topicsAlter,
				topicsDelete,
				topicsApply,
				topicsExport,
				topicsBackup,
				topicsRestore,
				topicsUndelete,
			},
		},
		{
			name:  "backups",
			short: "List, verify and prune the snapshots of a backup",
			verbs: []constructor{
				backupsList,
				backupsVerify,
				backupsPrune,
			},
		},
		{
			name:  "configs",
			short: "Show and change topic and broker configs",
			verbs: []constructor{
				configsDescribe,
				configsAlter,
			},
		},
		{
			name:  "log-dirs",
			short: "See what fills the log dirs, check them and repair them",
			verbs: []constructor{
				logDirsDescribe,
				logDirsCheck,
				logDirsRepair,
				logDirsMove,
				logDirsBalance,
			},
		},
		{
			name:  "metadata",
			short: "Show and back up the KRaft metadata, and recover lost controllers",
			verbs: []constructor{
				metadataDescribe,
				metadataHistory,
				metadataBackup,
				metadataRecover,
			},
		},
		{
			name:  "segments",
			short: "List, inspect, verify, repair and roll segment files",
			verbs: []constructor{
				segmentsList,
				segmentsInspect,
				segmentsVerify,
				segmentsRepair,
				segmentsRoll,
			},
		},
		{
			name:  "records",
			short: "Read, analyze, audit, append and delete records",
			verbs: []constructor{
				recordsRead,
				recordsAnalyze,
				recordsAudit,
				recordsAppend,
				recordsDelete,
			},
		},
		{
			name:  "retention",
			short: "Learn why data stays, and delete what has expired",
			verbs: []constructor{
				retentionExplain,
				retentionRun,
			},
		},
		{
			name:  "compact",
			short: "Learn why a log is not compacted, and compact it now",
			verbs: []constructor{
				compactExplain,
				compactRun,
			},
		},
		{
			name:  "capacity",
			short: "Plan disks and partitions, and check free space",
			verbs: []constructor{
				capacityPlan,
				capacityPartitions,
				capacityCheck,
			},
		},
		{
			name:  "groups",
			short: "Show, reset and delete consumer groups",
			verbs: []constructor{
				groupsList,
				groupsDescribe,
				groupsResetOffsets,
				groupsDelete,
			},
		},
		{
			name:  "transactions",
			short: "Find open transactions, and abort those that hang",
			verbs: []constructor{
				transactionsList,
				transactionsAbort,
			},
		},
		{
			name:  "replicas",
			short: "Compare, check and balance replicas, and elect leaders",
			verbs: []constructor{
				replicasCompare,
				replicasDigest,
				replicasAudit,
				replicasBalance,
				replicasElect,
				replicasCheck,
			},
		},
		{
			name:  "contexts",
			short: "List the contexts in kdir.toml",
			verbs: []constructor{contextsList},
		},
	}
}

// loneCommands lists the commands that have no verbs.
func loneCommands() []constructor {
	return []constructor{
		doctorCommand,
		assert,
		metricsCommand,
		kafkaTopics,
		kafkaConfigs,
		kafkaLogDirs,
		kafkaConsumerGroups,
		kafkaGetOffsets,
		kafkaDeleteRecords,
		completion,
		version,
	}
}

package cmd

import "github.com/spf13/cobra"

// commands holds constructors by name, so that only the command that runs has to be built.
type commands map[string]func(*app) *cobra.Command

// group is a noun and its verbs.
type group struct {
	short string
	verbs commands
}

// verbGroups lists every command that has verbs.
func verbGroups() map[string]group {
	return map[string]group{
		"topics": {"List, change, back up and restore topics", commands{
			"list":     topicsList,
			"describe": topicsDescribe,
			"create":   topicsCreate,
			"alter":    topicsAlter,
			"delete":   topicsDelete,
			"apply":    topicsApply,
			"export":   topicsExport,
			"backup":   topicsBackup,
			"restore":  topicsRestore,
			"undelete": topicsUndelete,
		}},
		"backups": {"List, verify and prune the snapshots of a backup", commands{
			"list":   backupsList,
			"verify": backupsVerify,
			"prune":  backupsPrune,
		}},
		"configs": {"Show and change topic and broker configs", commands{
			"describe": configsDescribe,
			"alter":    configsAlter,
		}},
		"acls": {"List, add and remove ACLs", commands{
			"list":   aclsList,
			"add":    aclsAdd,
			"remove": aclsRemove,
		}},
		"log-dirs": {"See what fills the log dirs, check them and repair them", commands{
			"describe": logDirsDescribe,
			"check":    logDirsCheck,
			"repair":   logDirsRepair,
			"move":     logDirsMove,
			"balance":  logDirsBalance,
		}},
		"metadata": {"Show and back up the KRaft metadata, and recover lost controllers", commands{
			"describe": metadataDescribe,
			"history":  metadataHistory,
			"backup":   metadataBackup,
			"recover":  metadataRecover,
		}},
		"segments": {"List, inspect, verify, repair and roll segment files", commands{
			"list":    segmentsList,
			"inspect": segmentsInspect,
			"verify":  segmentsVerify,
			"repair":  segmentsRepair,
			"roll":    segmentsRoll,
		}},
		"records": {"Read, analyze, audit, append, delete and erase records", commands{
			"read":    recordsRead,
			"analyze": recordsAnalyze,
			"audit":   recordsAudit,
			"append":  recordsAppend,
			"delete":  recordsDelete,
			"erase":   recordsErase,
		}},
		"retention": {"Learn why data stays, and delete what has expired", commands{
			"explain": retentionExplain,
			"run":     retentionRun,
		}},
		"compact": {"Learn why a log is not compacted, and compact it now", commands{
			"explain": compactExplain,
			"run":     compactRun,
		}},
		"capacity": {"Plan disks and partitions, and check free space", commands{
			"plan":       capacityPlan,
			"partitions": capacityPartitions,
			"check":      capacityCheck,
		}},
		"groups": {"Show, reset and delete consumer groups", commands{
			"list":          groupsList,
			"describe":      groupsDescribe,
			"reset-offsets": groupsResetOffsets,
			"delete":        groupsDelete,
		}},
		"transactions": {"Find open transactions, and abort those that hang", commands{
			"list":  transactionsList,
			"abort": transactionsAbort,
		}},
		"replicas": {"Compare, check and balance replicas, and elect leaders", commands{
			"compare": replicasCompare,
			"digest":  replicasDigest,
			"audit":   replicasAudit,
			"balance": replicasBalance,
			"elect":   replicasElect,
			"check":   replicasCheck,
		}},
		"contexts": {"List the contexts in kdir.toml", commands{
			"list": contextsList,
		}},
	}
}

// loneCommands lists the commands that have no verbs.
func loneCommands() commands {
	return commands{
		"doctor":                    doctorCommand,
		"assert":                    assert,
		"metrics":                   metricsCommand,
		"kafka-topics":              kafkaTopics,
		"kafka-configs":             kafkaConfigs,
		"kafka-log-dirs":            kafkaLogDirs,
		"kafka-consumer-groups":     kafkaConsumerGroups,
		"kafka-get-offsets":         kafkaGetOffsets,
		"kafka-delete-records":      kafkaDeleteRecords,
		"kafka-broker-api-versions": kafkaBrokerAPIVersions,
		"completion":                completion,
		"version":                   version,
	}
}

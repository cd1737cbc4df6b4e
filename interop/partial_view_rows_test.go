//go:build interop

package interop

// question is a command line, and a superuser's answer to it on the cluster of fillPartly.
type question struct {
	// line starts with the command. NODE stands for the first node's --server-properties,
	// LOGDIR for its log dir, EMPTY for a new directory, and TMP for a directory with the files of questionFiles.
	// A command that writes is asked with --dry-run.
	line string
	exit int
	// shows is a part of the answer, if possible one that a partial view would get wrong. Spaces are squeezed.
	shows string
	// listing allows a success that shows only what the user may see.
	listing bool
}

var questionFiles = map[string]string{
	"topics.toml":  "[topics.secret]\npartitions = 1\n",
	"pattern.toml": "[topics.\"sec*\"]\npartitions = 2\n",
	"rules.toml":   "[topics.\"*\"]\nassert = [\"offsets < 150\"]\n",
	"offsets.json": `{"partitions":[{"topic":"open","partition":0,"offset":50}]}`,
}

// questions has at least one line for every command that takes --bootstrap-server.
var questions = []question{
	{line: "acls add --allow-principal User:new --topic secret", shows: "1 ACL"},
	{line: "acls list --topic secret", shows: "User:all"},
	{line: "acls remove --topic secret", shows: "User:all"},
	{line: "assert lag<50", exit: 3, shows: "190"},
	{line: "assert --topic open lag<50", exit: 3, shows: "90"},
	{line: "assert --group hidden lag<50", exit: 3, shows: "90"},
	{line: "assert --wait 1s lag<50", exit: 3, shows: "190"},
	{line: "assert offsets<150", exit: 3},
	{line: "assert --topic secret offsets<150", exit: 3, shows: "200"},
	{line: "assert -f TMP/rules.toml", exit: 3, shows: "FAIL secret"},
	{line: "assert hanging_transactions==0", shows: "1 passed"},
	{line: "capacity check --free-space-warn 1MB"},
	{line: "capacity plan", shows: "secret"},
	{line: "compact explain NODE --topic open-keys", shows: "open-keys"},
	{line: "compact explain", shows: "__consumer_offsets-0"},
	{line: "compact explain --topic open-keys --scan", shows: "open-keys-0"},
	{line: "compact run --topic open-keys --roll", shows: "can remove no record"},
	{line: "compact run --topic *keys", shows: "can remove no record"},
	{line: "compact run NODE --topic open-keys"},
	{line: "configs alter --topic secret --add-config retention.ms=30d", shows: "retention.ms"},
	{line: "configs alter --topic open --add-config retention.bytes=1 --keep-unread", exit: 1, shows: "hidden"},
	{line: "configs describe --topic secret", shows: "retention.ms"},
	{line: "configs describe", shows: "secret", listing: true},
	{line: "doctor --free-space-warn 1MB", shows: "has 2 groups"},
	{line: "groups delete --group *", shows: "hidden open-0 10 visible open-0 100 visible secret-0 10"},
	{line: "groups delete --group visible", shows: "secret-0"},
	{line: "groups describe", shows: "secret-0", listing: true},
	{line: "groups describe --group hidden", shows: "open-0 10"},
	{line: "groups list", shows: "hidden", listing: true},
	{line: "groups reset-offsets --group visible --to-earliest", shows: "secret-0"},
	{line: "groups reset-offsets --group visible --topic * --to-earliest", shows: "secret-0"},
	{line: "groups reset-offsets --group hidden --topic open --to-earliest", shows: "goes back 10"},
	{line: "kafka-configs --describe --topic secret", shows: "retention.ms"},
	{line: "kafka-broker-api-versions", shows: "Metadata(3): 0 to"},
	{line: "kafka-configs --alter --topic secret --add-config retention.ms=2592000000", shows: "retention.ms"},
	{line: "kafka-consumer-groups --list", shows: "hidden", listing: true},
	{line: "kafka-consumer-groups --describe --group hidden", shows: "hidden open 0 10"},
	{line: "kafka-consumer-groups --delete --all-groups", shows: "hidden"},
	{line: "kafka-delete-records --offset-json-file TMP/offsets.json --keep-unread", exit: 1, shows: "unread by hidden"},
	{line: "kafka-get-offsets", shows: "secret:0:200", listing: true},
	{line: "kafka-log-dirs --describe", shows: "secret-0", listing: true},
	{line: "kafka-topics --list", shows: "secret", listing: true},
	{line: "kafka-topics --describe --at-min-isr-partitions", shows: "secret"},
	{line: "kafka-topics --delete --if-exists --topic secret", shows: "secret"},
	{line: "log-dirs balance --broker 1"},
	{line: "log-dirs check NODE"},
	{line: "log-dirs describe --by topic", shows: "secret", listing: true},
	{line: "log-dirs move --broker 1 --topic secret --to LOGDIR"},
	{
		line:  "metrics",
		shows: `kdir_group_lag{group="hidden",partition="0",topic="open"} 90 kdir_group_lag{group="visible",partition="0",topic="open"} 0 kdir_group_lag{group="visible",partition="0",topic="secret"} 190`,
	},
	{line: "records analyze --topic secret", shows: "200"},
	{line: "records append --topic secret", shows: "1 record"},
	{line: "records audit --topic secret --id value --expect 0..199", shows: "200"},
	{line: "records delete --topic open --partition 0 --before-offset 50 --keep-unread", exit: 1, shows: "unread by hidden"},
	{line: "records erase --dry-run --topic secret --contains 199", shows: "secret-0 1 1 199"},
	{line: "records erase --dry-run --topic *e*t --contains 199", shows: "secret-0 1 1 199"},
	{line: "records erase NODE --topic secret --contains 199", shows: "Would erase 1 record"},
	{line: "records erase NODE --topic open --to-offset 50 --keep-unread", exit: 1, shows: "unread by hidden"},
	{line: "records read --topic secret", shows: "199"},
	{line: "records read --topic *e*t", shows: "199"},
	{line: "replicas audit", exit: 3, shows: "secret"},
	{line: "replicas balance"},
	{line: "replicas check --without 1", exit: 3, shows: "secret-0"},
	{line: "replicas compare -o json", exit: 1, shows: `"secret"`},
	{line: "replicas elect"},
	{line: "replicas elect --unclean --topic secret"},
	{line: "retention explain NODE --topic secret", shows: "7d"},
	{line: "retention explain", shows: "secret-0"},
	{line: "retention explain --topic secret --scan", shows: "7d"},
	{line: "retention run --now 2100-01-01", shows: "secret-0 0-199"},
	{
		line:  "retention run --topic open --config retention.ms=1 --keep-unread",
		shows: "keeps offsets 10-99 past retention, unread by hidden",
	},
	{line: "retention run NODE --topic secret --keep-unread", shows: "No segment is due"},
	{line: "segments repair NODE --topic secret"},
	{line: "topics alter --topic secret --partitions 2", shows: "secret"},
	{line: "topics apply -f TMP/topics.toml", shows: "Nothing would change"},
	{line: "topics apply -f TMP/pattern.toml", exit: 3, shows: "secret"},
	{line: "topics backup --to EMPTY", shows: "secret"},
	{line: "topics backup --topic open --to EMPTY", shows: "open"},
	{line: "topics backup NODE --to EMPTY", shows: "secret"},
	{line: "topics create --topic secret --if-not-exists"},
	{line: "topics delete --topic open --keep-unread", exit: 1, shows: "unread by hidden"},
	{line: "topics delete --topic *e*", shows: "secret"},
	{line: "topics describe --at-min-isr-partitions", shows: "secret"},
	{line: "topics describe", shows: "secret", listing: true},
	{line: "topics export", shows: "secret"},
	{line: "topics export --acls", shows: "User:all"},
	{line: "topics list", shows: "secret", listing: true},
	{line: "topics restore --from TMP/saved --topic open --as secret", exit: 1, shows: "holds other records"},
	{line: "topics restore NODE --from TMP/saved --topic open --as secret", exit: 1, shows: "holds other records"},
	{line: "topics restore NODE --from TMP/saved --topic open --as fresh", shows: "2 groups: hidden, visible"},
	{line: "transactions abort --topic open-tx --partition 0 --start-offset 0", exit: 1, shows: "does not hang"},
	{line: "transactions list", shows: "open-tx-0 open", listing: true},
}

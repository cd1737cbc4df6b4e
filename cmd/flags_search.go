package cmd

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/partitioner"
	"kdir/pkg/core/payload"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/records"
	"kdir/store/record"
)

// searchFlags select records.
type searchFlags struct {
	records.Query
	from, to                                      moment
	keys, binaryKeys, prefixes, contains, headers []string
	where                                         string
	partitioner                                   partitioner.Name
}

func (f *searchFlags) addTo(flags *pflag.FlagSet) {
	addOffsetRange(flags, &f.FromOffset, &f.ToOffset)
	flags.Var(momentFlag(&f.from), "from-time", "only records stamped at or after this `TIME`; 1h is an hour ago")
	flags.Var(momentFlag(&f.to), "to-time", "only records stamped before this `TIME`")
	flags.StringArrayVar(&f.keys, "key", nil, "only records with exactly this `KEY`; repeatable")
	flags.StringArrayVar(&f.binaryKeys, "key-base64", nil, "the same for a binary `KEY`, in base64")
	flags.Var(choiceFlag(&f.partitioner, partitioner.Names()...), "partitioner",
		"read only where this `CLIENT` puts --key: java, librdkafka or sarama")
	flags.StringArrayVar(&f.prefixes, "key-prefix", nil, "only keys that begin with `TEXT`")
	flags.StringArrayVar(&f.contains, "contains", nil, "only records with `TEXT` in the key, value or a header")
	flags.StringArrayVar(&f.headers, "header", nil, "only records with the header `KEY`, or KEY=VALUE")
	flags.Var(onceFlag{&f.where}, "where", "only records for which this `JQ` expression holds")
	flags.Var(wholeNumberFlag(&f.Max, 1), "max-messages", "stop after `N` records in all")
	flags.Var(wholeNumberFlag(&f.Tail, 1), "tail", "only the last `N` matches of each partition")
	flags.Var(choiceFlag(&f.Isolation, records.ReadUncommitted, records.ReadCommitted), "isolation-level",
		"`LEVEL`: read_uncommitted or read_committed")
}

func bytesOf(texts []string) (all [][]byte) {
	for _, text := range texts {
		all = append(all, []byte(text))
	}
	return all
}

func decodeKeys(texts []string) (keys [][]byte, _ error) {
	for _, text := range texts {
		key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(text), "="))
		if err != nil {
			return nil, failure.Invalid("--key-base64 %q is not base64: %w", text, err)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func (f *searchFlags) finish(a *app) (_ records.Query, err error) {
	if from := f.from.resolve(a.now()); !from.IsZero() {
		f.FromTime = record.TimestampOf(from)
	}
	if to := f.to.resolve(a.now()); !to.IsZero() {
		f.ToTime = record.TimestampOf(to)
	}
	binaryKeys, err := decodeKeys(f.binaryKeys)
	if err != nil {
		return f.Query, err
	}
	f.Keys, f.KeyPrefixes, f.Contains = append(bytesOf(f.keys), binaryKeys...), bytesOf(f.prefixes), bytesOf(f.contains)
	for _, text := range f.headers {
		key, value, _ := bytes.Cut([]byte(text), []byte("="))
		f.Headers = append(f.Headers, record.Header{Key: key, Value: value})
	}
	switch {
	case f.partitioner != "" && len(f.Keys) == 0:
		err = failure.Invalid("--partitioner says where a key is: add --key")
	case a.running.Flags().Changed("where"):
		f.Where, err = records.ParseWhere(f.where)
	}
	return f.Query, cmp.Or(err, f.Check())
}

// homesOfKeys keeps the partitions in which the partitioner puts one of the keys.
func (f *searchFlags) homesOfKeys(ctx context.Context, v *view.View, feeds []view.Feed) ([]view.Feed, error) {
	if f.partitioner == "" {
		return feeds, nil
	}
	all, err := v.AllPartitions(ctx)
	counts := map[string]int32{}
	for _, tp := range all {
		counts[tp.Topic]++
	}
	return slices.DeleteFunc(feeds, func(feed view.Feed) bool {
		tp := feed.Identify()
		return counts[tp.Topic] > 0 && !slices.ContainsFunc(f.Keys, func(key []byte) bool {
			home, placed := f.partitioner.For(counts[tp.Topic])(key)
			return home == tp.Partition || !placed
		})
	}), err
}

// decodingFlags turn keys and values into JSON.
type decodingFlags struct {
	key, value      payload.Decoding
	registry, topic string
}

func (f *decodingFlags) addTo(flags *pflag.FlagSet) {
	flags.Var(choiceFlag(&f.value.Format, payload.Formats()...), "value-format",
		"`FORMAT`: auto, json, avro, protobuf, long, hex, and others")
	flags.Var(choiceFlag(&f.key.Format, payload.Formats()...), "key-format", "the same `FORMAT` for keys")
	flags.StringVar(&f.value.SchemaFile, "value-schema", "", "an .avsc `FILE`, or FILE.proto[#MESSAGE]")
	flags.StringVar(&f.key.SchemaFile, "key-schema", "", "the same `FILE` for keys")
	flags.Var(choiceFlag(&f.value.Framing, payload.Framings()...), "value-framing",
		"`FRAMING`: none, confluent, apicurio, glue or single-object")
	flags.Var(choiceFlag(&f.key.Framing, payload.Framings()...), "key-framing", "the same `FRAMING` for keys")
	flags.Var(choiceFlag(&f.key.Window, payload.Windows()...), "key-window",
		"Kafka Streams' `WINDOW` in keys: time, time-store or session")
	flags.StringVar(&f.registry, "schema-registry", "", "`URL` of the registry, with USER:PASSWORD@ if needed")
	flags.StringVar(&f.topic, "schemas-topic", "_schemas", "the `TOPIC` in which the registry keeps them")
	share(flags, "schema-registry", "schemas-topic")
}

func (f *decodingFlags) decoders(
	ctx context.Context,
	a *app,
	v *view.View,
	filtered bool,
) (key, value *payload.SchemaDecoder, err error) {
	registry := payload.Topic(v, f.topic)
	if f.registry != "" {
		if registry, err = payload.Server(f.registry, a.cluster.Timeout); err != nil {
			return nil, nil, err
		}
	}
	f.key.Part, f.value.Part = payload.KeyPart, payload.ValuePart
	if filtered || a.typed["schema-registry"] || a.typed["schemas-topic"] {
		f.key.Format, f.value.Format = cmp.Or(f.key.Format, payload.Auto), cmp.Or(f.value.Format, payload.Auto)
	}
	key, keyErr := payload.NewSchemaDecoder(ctx, f.key, registry)
	value, err = payload.NewSchemaDecoder(ctx, f.value, registry)
	return key, value, errors.Join(keyErr, err)
}

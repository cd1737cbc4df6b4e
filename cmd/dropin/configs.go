package dropin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/textfile"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/admin"
	"kdir/pkg/jobs/clients"
	"kdir/store/properties"
)

// shortForms are the flags that stand for a type and a name, or a type's default, in the order in which Kafka reads them.
var shortForms = []struct {
	flag string
	kind view.EntityType
}{
	{"topic", view.TopicEntity},
	{"client", clients.Clients},
	{"user", clients.Users},
	{"broker", view.BrokerEntity},
	{
		"broker-logger",
		clients.BrokerLoggers,
	},
	{"ip", clients.IPs},
	{"client-metrics", clients.ClientMetrics},
	{"group", clients.Groups},
	{
		"client-defaults",
		clients.Clients,
	},
	{"user-defaults", clients.Users},
	{"broker-defaults", view.BrokerEntity},
	{"ip-defaults", clients.IPs},
}

// Configs is the grammar of kafka-configs.
func Configs() Tool {
	alter := []string{"alter"}
	tool := Tool{
		Name: "kafka-configs",
		Actions: []Option{
			{Name: "describe", Usage: "print the configs that are set"},
			{Name: "alter", Usage: "set or delete configs"},
		},
		Options: []Option{
			{
				Name:  "entity-type",
				Usage: "`TYPE`: topics, brokers, users, clients, ips, groups, client-metrics or broker-loggers",
			},
			{Name: "entity-name", Usage: "the entity's `NAME`, or a broker's id"},
			{Name: "entity-default", Usage: "the default for every broker, user, client or IP"},
			{Name: "all", Usage: "with --describe, print inherited values and defaults too"},
			{Name: "add-config", Usage: "set `KEY=VALUE`,KEY=[A,B]", actions: alter},
			{Name: "add-config-file", Usage: "set the configs in this properties `FILE`", actions: alter},
			{Name: "delete-config", Usage: "delete `KEY`,KEY", actions: alter},
			{Name: ControllerFlag, Usage: "`HOST:PORT` of a controller, in the place of --bootstrap-server"},
			{Name: "zookeeper", Usage: "`HOSTS`", Refusal: noZooKeeper},
		},
	}
	for _, short := range shortForms {
		usage := fmt.Sprintf("short for --entity-type %s --entity-name `NAME`", short.kind)
		if strings.HasSuffix(short.flag, "-defaults") {
			usage = fmt.Sprintf("short for --entity-type %s --entity-default", short.kind)
		}
		tool.Options = append(tool.Options, Option{Name: short.flag, Usage: usage})
	}
	return tool
}

// configsLine is a command line of kafka-configs.
type configsLine struct {
	view.Entity
	named bool // rather than every entity of the type
	all   bool

	set      map[string]string
	remove   []string
	readings []string
}

// ConfigsJob reads a command line of kafka-configs.
func ConfigsJob(line Line) (Job, error) {
	action, err := Configs().action(line)
	if err != nil {
		return Job{}, err
	}
	c := &configsLine{all: line.has("all")}
	subject := subjectOf(line)
	switch isLong := line.has("entity-type") || line.has("entity-name") || line.has("entity-default"); {
	case len(subject.Types) == 0:
		return Job{}, failure.Invalid("name a type, as in --entity-type topics --entity-name NAME, or --topic NAME")
	case isLong && len(subject.Types) > len(line["entity-type"]):
		return Job{}, failure.Invalid(
			"name the entity with --entity-type and --entity-name, or with a flag such as --topic, not both",
		)
	}
	var job Job
	if c.Type = subject.Types[0]; len(subject.Types) > 1 || c.Type != view.TopicEntity && c.Type != view.BrokerEntity {
		job, err = c.clientsJob(line, subject, action)
	} else {
		job, err = c.adminJob(line, subject, action)
	}
	if job.Finish, job.Readings = unchanged, c.readings; action == "alter" {
		job.Patience = halfMinute
	}
	if err == nil && line.has(ControllerFlag) {
		return c.throughController(job, subject, action)
	}
	return job, err
}

func (c *configsLine) adminJob(line Line, subject clients.Subject, action string) (Job, error) {
	if err := c.readName(subject.Names); err != nil || action == "describe" {
		return Job{Look: c.describe}, err
	}
	return Job{Plan: c.alter}, c.readChanges(line)
}

// subjectOf pairs the names with the types in the order typed.
func subjectOf(line Line) (s clients.Subject) {
	for _, kind := range line["entity-type"] {
		s.Types = append(s.Types, view.EntityType(kind))
	}
	names := line["entity-name"]
	for _, flag := range line[Order] {
		if flag == "entity-default" {
			s.Names = append(s.Names, "")
		} else if flag == "entity-name" && len(names) > 0 {
			s.Names, names = append(s.Names, names[0]), names[1:]
		}
	}
	s.Names = append(s.Names, names...) // a Line that tells no order
	if line.has("entity-default") && !line.has(Order) {
		s.Names = append(s.Names, "")
	}
	for _, short := range shortForms {
		if !line.has(short.flag) {
			continue
		}
		if s.Types = append(s.Types, short.kind); strings.HasSuffix(short.flag, "-defaults") {
			s.Names = append(s.Names, "")
		} else {
			s.Names = append(s.Names, line[short.flag]...)
		}
	}
	return s
}

func (c *configsLine) clientsJob(line Line, subject clients.Subject, action string) (job Job, _ error) {
	if err := subject.Check(); err != nil || action == "describe" {
		job.Read = func(ctx context.Context, v *view.View) (ui.Result, error) {
			if c.Type == clients.BrokerLoggers && v.Live() && !c.all {
				c.Name = subject.Names[0]
				if exists, err := c.exists(ctx, v); err == nil && !exists {
					return c.doesNotExist(), nil
				}
			}
			return clients.Describe(ctx, v, subject, c.all)
		}
		return job, err
	}
	job.Edit = func(ctx context.Context, v *view.View, _ *removal.Guard) (change.Plan, error) {
		return clients.NewPlan(ctx, v, subject, c.set, c.remove)
	}
	c.named = true // the plan checks that
	err := c.readChanges(line)
	keys := slices.AppendSeq(slices.Clone(c.remove), maps.Keys(c.set))
	if len(keys) > 1 && slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, "SCRAM-") }) {
		err = cmp.Or(
			err,
			failure.Invalid(
				"Kafka's tool changes a SCRAM credential only by itself; run it once for each key, or use kdir configs alter",
			),
		)
	}
	return job, err
}

func (c *configsLine) readName(names []string) error {
	if c.named = len(names) > 0; len(names) > 1 {
		return failure.Invalid("name at most one entity")
	}
	name := strings.Join(names, "")
	c.Name = name
	switch {
	case !c.named:
		return nil
	case c.Type == view.TopicEntity && name == "":
		return failure.Invalid("topics have no default entity: name one, or use --entity-type brokers --entity-default")
	case c.Type == view.TopicEntity:
		return admin.CheckTopicName(name)
	case name == "":
		return nil
	}
	id, err := strconv.ParseInt(name, 10, 32)
	if err != nil {
		return failure.Invalid("%q is not a broker's id; give a number, or --entity-default", name)
	}
	c.Name = ui.Int(id)
	return nil
}

func (c *configsLine) readChanges(line Line) error {
	pairs, pairsErr := line.one("add-config")
	path, pathErr := line.one("add-config-file")
	err := cmp.Or(pairsErr, pathErr)
	switch {
	case err != nil:
	case !c.named:
		err = failure.Invalid("--alter needs --entity-name, or --entity-default for brokers")
	case line.has("add-config") && line.has("add-config-file"):
		err = failure.Invalid("--add-config and --add-config-file do not go together; keep one")
	case line.has("add-config"):
		c.set, err = parseAddedAsKafka(pairs)
	case line.has("add-config-file"):
		c.set, err = readConfigFile(path)
		err = cmp.Or(err, refuseBrackets(c.set))
	case !line.has("delete-config"):
		err = failure.Invalid("nothing to alter: pass --add-config, --add-config-file or --delete-config")
	}
	for name := range strings.SplitSeq(strings.Join(line["delete-config"], ","), ",") {
		name = strings.TrimSpace(name)
		if name != "" {
			c.remove = append(c.remove, name)
		}
	}
	c.readings, err = readingsOf(c.set), cmp.Or(err, refuseMonths(c.set))
	if err != nil || c.Type != view.TopicEntity && c.Type != view.BrokerEntity {
		return err
	}
	return normalize(c.set)
}

// ReadAdded returns the configs in a properties file, or else in the values of --add-config.
func ReadAdded(typed []string, file string, withUnits bool) (set map[string]string, err error) {
	if file != "" {
		set, err = readConfigFile(file)
	} else if len(typed) > 0 {
		set, err = parseAdded(strings.Join(typed, ","))
	}
	if err == nil && withUnits {
		err = normalize(set)
	}
	return set, err
}

// parseAdded lets the last of a key win, as Kafka does.
func parseAdded(typed string) (map[string]string, error) {
	pairs, err := config.SplitPairs(typed)
	if err == nil && len(pairs) == 0 {
		err = failure.Invalid("--add-config is empty: give it KEY=VALUE")
	}
	set := map[string]string{}
	for _, pair := range pairs {
		set[pair.Key] = pair.Value
	}
	return set, err
}

// parseAddedAsKafka refuses a list without its brackets, and a value with = outside them.
func parseAddedAsKafka(typed string) (map[string]string, error) {
	set, err := parseAdded(typed)
	if err != nil {
		return nil, err
	}
	outsideBrackets := regexp.MustCompile(`\[[^\]]*\]`).ReplaceAllString(typed, "[]")
	for _, pair := range splitJava(outsideBrackets, ",") {
		if strings.Count(pair, "=") != 1 { // it is not quoted, since it may be part of a password
			return nil, failure.Invalid(
				"--add-config takes KEY=VALUE,KEY=VALUE; put a value that holds , or = in brackets, as KEY=[a,b]",
			)
		}
	}
	return set, nil
}

// readConfigFile also takes a byte order mark and UTF-16, on which Kafka's tool fails.
func readConfigFile(path string) (map[string]string, error) {
	content, err := textfile.Read(path, properties.MaxSize)
	if err != nil {
		return nil, fmt.Errorf("--add-config-file: %w", err)
	}
	set, err := properties.Parse([]byte(strings.TrimSuffix(content, "\x1a")))
	if err != nil {
		return nil, failure.Invalid("%s: %w", path, err)
	}
	for name := range set {
		// A broker would store such a key as a plugin's, and say nothing.
		if strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789._-$") != "" {
			// It is not quoted, since it may be a line of a private key.
			before, _, _ := strings.Cut(content, name)
			return nil, failure.Invalid("%s, line %d: that cannot be a config's key; write one KEY=VALUE on each line", path,
				strings.Count(before, "\n")+1)
		}
	}
	return set, nil
}

// exists reports whether the cluster has the named entity.
func (c *configsLine) exists(ctx context.Context, v *view.View) (bool, error) {
	if c.Type == view.TopicEntity && v.Client.OnControllers() {
		return true, nil // they list no topics, and say so themselves if there is none
	} else if c.Type == view.TopicEntity {
		names, err := v.TopicNames(ctx)
		if err != nil || slices.Contains(names, c.Name) {
			return err == nil, err
		}
		return false, v.CheckAbsent(ctx, filter.Filter{Topics: []string{c.Name}})
	}
	info, err := v.Info(ctx)
	return c.Name == "" || slices.ContainsFunc(info.Brokers, func(id int32) bool { return ui.Int(id) == c.Name }), err
}

func (c *configsLine) describe(ctx context.Context, v *view.View) (ui.Result, error) {
	if !c.named {
		entities, err := admin.SelectEntities(ctx, v, c.Type, nil, false)
		if err != nil {
			return nil, err
		}
		return admin.DescribeConfigs(ctx, v, entities, c.all)
	}
	out := &text{}
	switch exists, err := c.exists(ctx, v); {
	case err != nil:
		return nil, err
	case exists:
		return admin.DescribeConfigs(ctx, v, []view.Entity{c.Entity}, c.all)
	case c.all:
		fmt.Fprintf(out, "All configs for %s are:\n", c.Entity)
		return out, c.absent()
	}
	return c.doesNotExist(), nil
}

func (c *configsLine) doesNotExist() *text {
	out := &text{}
	fmt.Fprintf(out, "The %s '%s' doesn't exist and doesn't have dynamic config.\n", strings.TrimSuffix(string(c.Type), "s"),
		c.Name)
	return out
}

func (c *configsLine) absent() error {
	return fmt.Errorf("there is no %s; --describe --entity-type %s lists them", c.Entity, c.Type)
}

func (c *configsLine) alter(ctx context.Context, editor *admin.Editor) (*admin.Plan, error) {
	if exists, err := c.exists(ctx, editor.View); err != nil || !exists {
		return nil, cmp.Or(err, c.absent())
	}
	entities := []view.Entity{c.Entity}
	if len(c.remove) == 0 {
		return admin.PlanConfigs(ctx, editor, entities, c.set, nil)
	}
	// Kafka deletes a key that is not set, even a misspelt one, without complaint.
	own, err := admin.DescribeConfigs(ctx, editor.View, entities, false)
	if len(own.Entities) == 0 {
		return nil, err
	}
	remove := slices.DeleteFunc(slices.Clone(c.remove), func(name string) bool {
		_, added := c.set[name]
		return !added && name != config.SegmentBytes && // which may be stored under its internal name
			!slices.ContainsFunc(own.Entities[0].Configs, func(set admin.ConfigDescription) bool { return set.Name == name })
	})
	return admin.PlanConfigs(ctx, editor, entities, c.set, remove)
}

//go:build interop

package interop

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/cmd"
	"kdir/interop/internal/kafka"
)

// The table of partial views puts each of questions to a cluster under each way of seeing less of it.
// Every answer is a superuser's, or says what is unknown and changes nothing.

func TestPartialViewTableHasEveryCommand(t *testing.T) {
	t.Parallel()
	var readers, asked []string
	for todo := cmd.Root().Commands(); len(todo) > 0; todo = append(todo[1:], todo[0].Commands()...) {
		if flag := todo[0].Flags().Lookup("bootstrap-server"); flag != nil && !flag.Hidden {
			readers = append(readers, strings.TrimPrefix(todo[0].CommandPath(), "kdir "))
		}
	}
	for _, q := range questions {
		name, _ := q.command()
		asked = append(asked, name)
	}
	slices.Sort(readers)
	slices.Sort(asked)
	if diff := cmp.Diff(readers, slices.Compact(asked)); diff != "" {
		t.Errorf("commands (-that read a cluster +in questions):\n%s", diff)
	}
}

func TestPartialViewsUnderACLs(t *testing.T) {
	t.Parallel()
	startPartly(t, kafka.V4, 1, false).askEach("all", "no-topic", "no-group-nor-cluster", "no-transaction")
}

func (q question) command() (name string, writes bool) {
	found, _, _ := cmd.Root().Find(strings.Fields(q.line))
	return strings.TrimPrefix(found.CommandPath(), "kdir "), found.Flags().Lookup("audit-log") != nil
}

// aclTarget is what an ACL is about. A name that ends in "-" is a prefix.
type aclTarget struct {
	kind kmsg.ACLResourceType
	name string
}

var (
	secretTopic       = aclTarget{kmsg.ACLResourceTypeTopic, "secret"}
	hiddenGroup       = aclTarget{kmsg.ACLResourceTypeGroup, "hidden"}
	hiddenTransaction = aclTarget{kmsg.ACLResourceTypeTransactionalId, "hidden-"}
	wholeCluster      = aclTarget{kmsg.ACLResourceTypeCluster, "kafka-cluster"}
	offsetsTopic      = aclTarget{kmsg.ACLResourceTypeTopic, "__consumer_offsets"}
)

// lacking is each user, with what it has no right to. It has every other right.
var lacking = map[string][]aclTarget{
	"all":                  nil,
	"no-topic":             {secretTopic},
	"no-offsets-topic":     {offsetsTopic},
	"no-group":             {hiddenGroup},
	"no-group-nor-cluster": {hiddenGroup, wholeCluster},
	"no-transaction":       {hiddenTransaction},
	"no-cluster":           {wholeCluster},
	"none":                 {secretTopic, offsetsTopic, hiddenGroup, hiddenTransaction, wholeCluster},
}

// partly is a cluster of which some users see only a part.
type partly struct {
	*kafka.Cluster
	t     *testing.T
	addr  string
	files string
}

var partlyProperties = []string{"transaction.max.timeout.ms=7200000", kafka.LongSession}

func startPartly(t *testing.T, v kafka.Version, size int, allowEveryone bool) *partly {
	var users []string
	for user := range lacking {
		users = append(users, user)
	}
	c, addr := kafka.StartWithACLs(
		t,
		v,
		size,
		users,
		append([]string{fmt.Sprint("allow.everyone.if.no.acl.found=", allowEveryone)}, partlyProperties...)...)
	p := fillPartly(t, c, addr)
	p.grant(allowEveryone)
	return p
}

// fillPartly makes what questions ask about. The open transaction is stamped so long ago that its age alone would call it hanging.
func fillPartly(t *testing.T, c *kafka.Cluster, addr string) *partly {
	p := &partly{c, t, addr, t.TempDir()}
	c.CreateTopic("open", 1, "retention.ms=-1")
	c.CreateTopic("secret", 1, "retention.ms=604800000")
	c.CreateTopic("open-tx", 1)
	c.CreateTopic("open-keys", 1, "cleanup.policy=compact")
	sendValues(t, &c.Clients, "open", 100)
	sendValues(t, &c.Clients, "secret", 200)
	commitGroupOffsets(t, &c.Clients, "visible", "open", 100)
	commitGroupOffsets(t, &c.Clients, "visible", "secret", 10)
	commitGroupOffsets(t, &c.Clients, "hidden", "open", 10)
	producer := c.Client(kgo.TransactionalID("hidden-payments"), kgo.TransactionTimeout(2*time.Hour))
	must(t, producer.BeginTransaction())
	must(
		t,
		producer.ProduceSync(c.Context(), &kgo.Record{Topic: "open-tx", Timestamp: time.Now().Add(-3 * time.Hour)}).FirstErr(),
	)
	for name, content := range questionFiles {
		must(t, os.WriteFile(filepath.Join(p.files, name), []byte(content), 0o644))
	}
	if len(c.Nodes) == 1 {
		c.Nodes[0].Kdir("topics", "backup", "--topic", "open", "--to", filepath.Join(p.files, "saved"),
			"--bootstrap-server", c.Addr).OK()
	}
	return p
}

// grant hides by a denial or, where everyone is allowed what has no ACL, by giving the right only to the others.
func (p *partly) grant(allowEveryone bool) {
	request := kmsg.NewPtrCreateACLsRequest()
	add := func(user string, permission kmsg.ACLPermissionType, to aclTarget) {
		pattern := kmsg.ACLResourcePatternTypeLiteral
		if strings.HasSuffix(to.name, "-") {
			pattern = kmsg.ACLResourcePatternTypePrefixed
		}
		request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: to.kind, ResourceName: to.name, ResourcePatternType: pattern,
			Principal: "User:" + user, Host: "*", Operation: kmsg.ACLOperationAll, PermissionType: permission,
		})
	}
	for user, lacks := range lacking {
		for _, target := range lacking["none"] {
			switch {
			case !slices.Contains(lacks, target):
				add(user, kmsg.ACLPermissionTypeAllow, target)
			case !allowEveryone:
				add(user, kmsg.ACLPermissionTypeDeny, target)
			}
			if !allowEveryone && target != wholeCluster && target != offsetsTopic {
				add(user, kmsg.ACLPermissionTypeAllow, aclTarget{target.kind, "*"})
			}
		}
	}
	client := p.Client()
	response, err := request.RequestWith(p.Context(), client)
	must(p.t, err)
	for _, result := range response.Results {
		must(p.t, kerr.ErrorForCode(result.ErrorCode))
	}
	for id := range p.Nodes {
		kafka.Eventually(p.t, "the ACLs", func() error {
			described, err := (&kmsg.DescribeACLsRequest{
				ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
			}).RequestWith(p.Context(), client.Broker(id+1))
			missing := len(request.Creations)
			for i := 0; err == nil && i < len(described.Resources); i++ {
				missing -= len(described.Resources[i].ACLs)
			}
			if missing > 0 {
				return fmt.Errorf("%d are missing: %w", missing, err)
			}
			return nil
		})
	}
}

// state is all that a question could change.
func (p *partly) state() (state []string) {
	kafka.Eventually(p.t, "the cluster's state", func() error {
		starts, startsErr := p.Admin().ListStartOffsets(p.Context(), p.Topics()...)
		ends, endsErr := p.Admin().ListEndOffsets(p.Context(), p.Topics()...)
		state = nil
		for _, topic := range p.Topics() {
			state = append(state,
				fmt.Sprint(topic, starts[topic][0].Offset, ends[topic][0].Offset, len(ends[topic]), p.Configs(topic)))
		}
		return errors.Join(startsErr, endsErr, starts.Error(), ends.Error())
	})
	return append(state, fmt.Sprint(fetchGroupOffsets(p.t, &p.Clients, "visible", "hidden")))
}

func (p *partly) ask(line string, flags ...string) (exit int, said string) {
	node := p.Nodes[0]
	line = strings.NewReplacer(
		"NODE",
		"--server-properties "+node.Properties,
		"LOGDIR",
		node.LogDir(),
		"EMPTY",
		p.t.TempDir(),
		"TMP",
		p.files,
	).Replace(line)
	command := kafka.KdirCommand(p.t, slices.Concat(strings.Fields(line), []string{"--bootstrap-server", p.addr}, flags)...)
	command.Stdin = strings.NewReader("a record\n")
	result := kafka.Run(p.t, command)
	return result.Code, strings.Join(strings.Fields(result.Stdout+" "+result.Stderr), " ")
}

var namesARight = regexp.MustCompile(`lacks the right|AUTHORIZATION_FAILED`)

// askEach puts every question as each user. One that lacks nothing must get every answer.
func (p *partly) askEach(users ...string) {
	before := p.state()
	for _, user := range users {
		cause := namesARight
		if len(lacking[user]) == 0 {
			cause = nil
		}
		p.askAll(user, cause, "--command-config", kafka.LoginFile(p.t, user))
		p.requireState(user, before)
	}
}

// askAll is one column of the table. An answer that is not a superuser's must name its cause.
func (p *partly) askAll(way string, cause *regexp.Regexp, flags ...string) {
	var whole, partial, refused int
	for _, q := range questions {
		_, writes := q.command()
		line := q.line
		if writes {
			line += " --dry-run"
		}
		switch exit, said := p.ask(line, flags...); {
		case exit == q.exit && strings.Contains(said, q.shows),
			exit == 1 && strings.Contains(said, "has no authorizer") && p.Nodes[0].Property("authorizer.class.name") == "":
			whole++
		case cause != nil && exit == 0 && q.listing:
			partial++
		case cause != nil && (exit == 1 || exit == 3 && q.exit == 3) && cause.MatchString(said):
			if refused++; writes {
				if exit, said := p.ask(q.line+" --yes", flags...); exit != 1 && exit != 4 {
					p.t.Errorf("%s: kdir %s refuses only its dry run, and exits %d: %.600s", way, q.line, exit, said)
				}
			}
		default:
			p.t.Errorf("%s: kdir %s exits %d, and a superuser gets %d with %q: %.600s", way, line, exit, q.exit, q.shows, said)
		}
	}
	p.t.Logf("%s: %d whole answers, %d short listings, %d that say what is unknown", way, whole, partial, refused)
}

func (p *partly) requireState(way string, before []string) {
	if diff := cmp.Diff(before, p.state()); diff != "" {
		p.t.Fatalf("%s: the cluster has changed:\n%s", way, diff)
	}
}

package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestNewNodeSettings(t *testing.T) {
	const authorizer = AuthorizerClass + "=" + StandardAuthorizer + " "
	// The settings are separated by blanks. A wanted one with no value must be absent, and "!" starts a refusal.
	for given, want := range map[string]string{
		"": "listeners=PLAINTEXT://127.0.0.1:9092,CONTROLLER://127.0.0.1:9093 controller.quorum.voters=1@127.0.0.1:9093 " +
			"advertised.listeners= listener.security.protocol.map= super.users= authorizer.class.name=",
		"controller.quorum.voters=":                "controller.quorum.voters=1@127.0.0.1:9093",
		"controller.quorum.voters=1@localhost:7":   "listeners=PLAINTEXT://127.0.0.1:9092,CONTROLLER://localhost:7",
		"listeners=PLAINTEXT://:1,CONTROLLER://:2": "controller.quorum.voters=1@127.0.0.1:2 advertised.listeners=PLAINTEXT://127.0.0.1:1",
		"listeners=PLAINTEXT://[::]:1,C://[::1]:2 controller.listener.names=C": "controller.quorum.voters=1@[::1]:2 " +
			"advertised.listeners=PLAINTEXT://[::1]:1",
		"listeners=PLAINTEXT://h:9092,SASL_PLAINTEXT://h:9093": "controller.quorum.voters=1@127.0.0.1:9094 inter.broker.listener.name= " +
			"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT " +
			"sasl.enabled.mechanisms=SCRAM-SHA-256,SCRAM-SHA-512",
		"listeners=IN://h:1,OUT://h:2 listener.security.protocol.map=IN:SASL_PLAINTEXT " +
			"listener.name.in.plain.sasl.jaas.config=x;": "" +
			"listener.security.protocol.map=IN:SASL_PLAINTEXT,OUT:PLAINTEXT,CONTROLLER:PLAINTEXT inter.broker.listener.name=OUT " +
			"listener.name.in.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
		authorizer + "listeners=SASL_HOST://0.0.0.0:1 advertised.listeners=SASL_HOST://h:1": "super.users=User:ANONYMOUS " +
			"advertised.listeners=SASL_HOST://h:1,LOOPBACK://127.0.0.1:0 inter.broker.listener.name=LOOPBACK",
		authorizer + "listeners=PLAINTEXT://:1 super.users=User:ANONYMOUS": "super.users=User:ANONYMOUS",
		"listeners=SASL_PLAINTEXT://:1 sasl.enabled.mechanisms=PLAIN":      "listener.name.sasl_plaintext.plain.sasl.jaas.config=",
		"listeners=A://:1,TLS://:2 ssl.keystore.location=k":                "inter.broker.listener.name=A",

		authorizer + "listeners=PLAINTEXT://:1":                                   "!no ACL limits anyone",
		authorizer + "listeners=SSL://h:1 ssl.keystore.location=k":                "!no ACL limits anyone",
		authorizer + "super.users=User:admin":                                     "!add ;User:ANONYMOUS",
		"listeners=SECURE://:1 ssl.keystore.location=k":                           "!would take anyone in plain text",
		"listeners=A://:1,SASL://:2 listener.name.a.plain.sasl.jaas.config=x":     "!would take anyone",
		"authorizer.class=" + StandardAuthorizer:                                  "!did you mean authorizer.class.name",
		"authorizer.class.name=StandardAuthorizer":                                "!needs the full name",
		"listeners=A://:1 listener.security.protocol.maps=A:SSL":                  "!did you mean",
		authorizer + "super.users=admin;User:ANONYMOUS":                           "!without a type",
		authorizer + "super.user=User:admin":                                      "!did you mean super.users",
		authorizer + "allow.everyone.if.no.acls.found=true":                       "!did you mean allow.everyone.if.no.acl.found",
		"authorizer.class.name=kafka.security.authorizer.AclAuthorizer":           "!needs ZooKeeper",
		"listeners=localhost:9092":                                                "!write NAME://HOST:PORT",
		"listeners=CONTROLLER://:1":                                               "!none for clients",
		"listeners=PLAINTEXT://:1,CONTROLLER://:0":                                "!other than 0",
		"listeners=PLAINTEXT://:1,CONTROLLER://:1":                                "!the port 1 twice",
		"listeners=PLAINTEXT://:1,CONTROLLER://:2 controller.quorum.voters=1@h:3": "!listens on 2",
		"listeners=SASL_SSL://:1":                                                 "!no certificate",
		"inter.broker.listener.name=NONE":                                         "!no security protocol",
		"log.retention.ms=7d":                                                     "!whole number",
	} {
		overrides := map[string]string{}
		for pair := range strings.FieldsSeq(given) {
			key, value, _ := strings.Cut(pair, "=")
			overrides[key] = value
		}
		node, err := ForNewNode(overrides, false)
		if reason, refused := strings.CutPrefix(want, "!"); refused || err != nil {
			if !refused || err == nil || !strings.Contains(err.Error(), reason) {
				t.Errorf("%s: got %v, want %s", given, err, want)
			}
			continue
		}
		for pair := range strings.FieldsSeq(want) {
			if key, value, _ := strings.Cut(pair, "="); node.Settings[key] != value {
				t.Errorf("%s: %s is %q, want %q", given, key, node.Settings[key], value)
			}
		}
	}
}

func TestNewNodeRefusesWhatKafkaWouldIgnoreOrMisread(t *testing.T) {
	const (
		sasl       = "listeners=SASL://:1|"
		tls        = "listeners=SSL://:1|ssl.keystore.location=k|"
		authorizer = AuthorizerClass + "=" + StandardAuthorizer + "|"
		env        = "config.providers=env|config.providers.env.class=C|"
		login      = ".sasl.jaas.config=M required user_a=hunter2;"
	)
	for _, c := range [][2]string{
		{sasl + "listener.name.sasl.plain" + login, ""},
		{sasl + env + "listener.name.sasl.plain.sasl.jaas.config=${env:LOGIN}", ""},
		{sasl + "listener.name.sasl.plain.sasl.jaas.config=${env:LOGIN}", "does not list"},
		{sasl + `listener.name.sasl.plain.sasl.jaas.config=M required user_a="${hunter2:PW}";`, "does not list"},
		{authorizer + env + "allow.everyone.if.no.acl.found=${file:f:k}", "does not list"},
		{authorizer + env + "allow.everyone.if.no.acl.found=${ALLOW}", "must be true or false"},
		{sasl + "listener.name.sasl.plain.sasl.server.callback.handler.class=C", ""},
		{sasl + "listener.name.sasl.max.connections=5|plugin" + login, ""},
		{sasl + "sasl.enabled.mechanisms=AWS_MSK_IAM", ""},
		{tls + "listener.name.ssl.ssl.client.auth=required|ssl.endpoint.identification.algorithm=", ""},
		{authorizer + "super.users=User:CN=a,O=b; User:ANONYMOUS|allow.everyone.if.no.acl.found=True", ""},
		{tls + "ssl.keystore.password=|listener.name.ssl.ssl.keystore.password=", ""},
		{sasl + env + "sasl.enabled.mechanisms=${env:M}|listener.name.sasl.plain" + login, ""},
		{authorizer + env + "super.users=${env:S}|offsets.topic.replication.factor=${env:R}", ""},

		{"listeners=", "listeners is empty"},
		{"authorizer.class.name=", "is empty"},
		{sasl + "listener.name.SASL.plain" + login, "lower case"},
		{sasl + "listener.name.sasl.PLAIN" + login, "lower case"},
		{sasl + "listener.name.other.plain" + login, "would not read"},
		{sasl + "listener.name.sasl" + login, "would not read"},
		{sasl + login[1:], "would not read"},
		{sasl + "sasl.enabled.mechanisms=SCRAM-SHA-256|listener.name.sasl.plain" + login, "would not read"},
		{sasl + "listener.name.sasl.plain.sasl.jaas.config M hunter2 a=b;", "would not read"},
		{sasl + "listener.name.sasl.plain" + strings.TrimSuffix(login, ";"), "semicolon"},
		{sasl + "sasl.enabled.mechanisms=scram-sha-256", "did you mean SCRAM-SHA-256"},
		{sasl + "listener.name.sasl.ssl.client.auth=required", "speaks SASL_PLAINTEXT"},
		{"sasl.enabled.mechanisms=PLAIN", "no listener speaks SASL"},
		{"ssl.keystore.location=k", "no listener speaks SSL"},
		{tls + "listener.name.external.ssl.client.auth=required", "none of the listeners"},
		{tls + "listener.name.ssl.ssl.client.auht=required", "did you mean listener.name.ssl.ssl.client.auth"},
		{AuthorizerClass + "=" + strings.Replace(StandardAuthorizer, "zer", "ser", 2), "needs the full name"},
		{authorizer + "super.users=User:a,User:b;User:ANONYMOUS", "one principal"},
		{authorizer + "super.users=user:a;User:ANONYMOUS", "matches nobody"},
		{authorizer + "allow.everyone.if.no.acl.found=yes", "true or false"},
		{sasl + env + "sasl.enabled.mechanisms=${env:M}|listener.name.sasl.PLAIN" + login, "lower case"},
		{authorizer + env + "super.users=User:${env:NAME}", "add ;User:ANONYMOUS"},
		{authorizer + "super.users=${env:S}", "does not list"},
		{"offsets.topic.replication.factor=3", "one node"},
	} {
		overrides := map[string]string{}
		for pair := range strings.SplitSeq(c[0], "|") {
			key, value, _ := strings.Cut(pair, "=")
			overrides[key] = value
		}
		_, err := ForNewNode(overrides, false)
		if got := fmt.Sprint(err); (err == nil) != (c[1] == "") || !strings.Contains(got, c[1]) ||
			strings.Contains(got, "hunter2") || strings.Contains(got, jaasSuffix+"=") { // what follows that is hidden
			t.Errorf("%s: got %v, want %q", c[0], err, c[1])
		}
	}
}

func TestNewNodeAdvertisesEveryListenerAndDropsAnEmptyPath(t *testing.T) {
	node, err := ForNewNode(map[string]string{
		listenersKey: "PLAINTEXT://:1,SASL://:2", advertisedKey: "SASL://h:2", "metadata.log.dir": "",
	}, false)
	if err != nil {
		t.Fatal(err)
	}
	if _, set := node.Settings["metadata.log.dir"]; set ||
		node.Settings[advertisedKey] != "SASL://h:2,PLAINTEXT://127.0.0.1:1" {
		t.Errorf("got %v", node.Settings)
	}
}

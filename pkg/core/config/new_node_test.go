package config

import (
	"strings"
	"testing"
)

func TestNewNodeSettings(t *testing.T) {
	const authorizer = AuthorizerClass + "=" + StandardAuthorizer + " "
	// The settings are separated by blanks. A wanted one with no value must be absent, and "!" starts a refusal.
	for given, want := range map[string]string{
		"": "listeners=PLAINTEXT://127.0.0.1:9092,CONTROLLER://127.0.0.1:9093 controller.quorum.voters=1@127.0.0.1:9093 " +
			"advertised.listeners= listener.security.protocol.map= super.users= authorizer.class.name=",
		"listeners= controller.quorum.voters=":     "controller.quorum.voters=1@127.0.0.1:9093",
		"controller.quorum.voters=1@localhost:7":   "listeners=PLAINTEXT://127.0.0.1:9092,CONTROLLER://localhost:7",
		"listeners=PLAINTEXT://:1,CONTROLLER://:2": "controller.quorum.voters=1@127.0.0.1:2 advertised.listeners=PLAINTEXT://127.0.0.1:1",
		"listeners=PLAINTEXT://[::]:1,C://[::1]:2 controller.listener.names=C": "controller.quorum.voters=1@[::1]:2 " +
			"advertised.listeners=PLAINTEXT://[::1]:1",
		"listeners=PLAINTEXT://h:9092,SASL_PLAINTEXT://h:9093": "controller.quorum.voters=1@127.0.0.1:9094 inter.broker.listener.name= " +
			"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT " +
			"sasl.enabled.mechanisms=SCRAM-SHA-256,SCRAM-SHA-512",
		"listeners=IN://h:1,OUT://h:2 listener.security.protocol.map=IN:SASL_PLAINTEXT listener.name.in.plain.sasl.jaas.config=x": "" +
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

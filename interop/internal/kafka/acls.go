package kafka

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// StartWithACLs starts combined nodes with Kafka's authorizer. The harness and the user
// "admin" are superusers. The users log in at loginAddr, with the file of LoginFile.
func StartWithACLs(t testing.TB, v Version, size int, users []string, props ...string) (c *Cluster, loginAddr string) {
	t.Helper()
	jaas := "org.apache.kafka.common.security.plain.PlainLoginModule required"
	for _, user := range append([]string{"admin"}, users...) {
		jaas += fmt.Sprintf(` user_%s="%s"`, user, user)
	}
	c = formatCluster(t, v, size, append([]string{
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users=User:ANONYMOUS;User:admin",
		"controller.quorum.fetch.timeout.ms=20000",
		"listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT",
		"sasl.enabled.mechanisms=PLAIN",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config=" + jaas + ";",
	}, props...)...)
	for i := size - 1; i >= 0; i-- { // so that loginAddr is the first node's
		loginAddr = address(FreePort(t))
		c.Nodes[i].Set("listeners=" + c.Nodes[i].Property("listeners") + ",SASL_PLAINTEXT://" + loginAddr)
	}
	c.Start()
	return c, loginAddr
}

// LoginFile writes the --command-config of a user of StartWithACLs.
func LoginFile(t testing.TB, user string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), user+".properties")
	must(t, os.WriteFile(file, []byte(lines([]string{
		"security.protocol=SASL_PLAINTEXT",
		"sasl.mechanism=PLAIN",
		fmt.Sprintf(
			`sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="%s" password="%s";`,
			user,
			user,
		),
	})), 0o600))
	return file
}

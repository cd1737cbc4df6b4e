package properties

import "strings"

// secretWords mark the keys that Kafka types as passwords, and the like in plugins.
var secretWords = []string{
	"password", "passphrase", "secret", "credential", "jaas.config", "master.key", "private.key", "access.key",
	"keystore.key", "certificate.chain", "truststore.certificates", "user.info",
}

// LooksSecret reports whether a key's name says that its value must not be shown.
func LooksSecret(key string) bool {
	key = strings.ToLower(key)
	for _, word := range secretWords {
		if strings.Contains(key, word) {
			return true
		}
	}
	return false
}

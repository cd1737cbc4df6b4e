// Package secret finds passwords in text, and hides them.
//
// It looks at the form of the text and never by a known value, so a password
// such as "kafka" cannot be guessed from the places where it was hidden.
package secret

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Hidden is shown in place of a secret.
const Hidden = "(hidden)"

// keyWords mark the keys that Kafka types as passwords, and the like in plugins.
var keyWords = []string{
	"password", "passphrase", "secret", "credential", "jaas.config", "master.key", "private.key", "access.key",
	"keystore.key", "certificate.chain", "truststore.certificates", "user.info",
}

// publicPrefixes start the broker keys that Kafka defines, and not a plugin.
var publicPrefixes = []string{
	"advertised.",
	"auto.",
	"background.",
	"compression.",
	"cordoned.",
	"default.",
	"delete.",
	"follower.",
	"group.",
	"inter.broker.",
	"leader.",
	"listener.security.",
	"listeners",
	"log.",
	"max.",
	"message.",
	"min.",
	"num.",
	"offsets.",
	"producer.",
	"remote.",
	"replica.",
	"share.",
	"ssl.",
	"transaction.",
	"unclean.",
}

// IsKey reports whether a key's name says that its value must not be shown.
func IsKey(key string) bool {
	key = strings.ToLower(key)
	return slices.ContainsFunc(keyWords, func(word string) bool { return strings.Contains(key, word) })
}

// MayBeBrokerKey is IsKey for a broker's config. It errs towards hiding, since a plugin's key can have any name.
func MayBeBrokerKey(key string) bool {
	return IsKey(key) || !slices.ContainsFunc(publicPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

const (
	// assigned is the end of a secret's key, with its equals sign, or the start of an age identity.
	assigned = `AGE-SECRET-KEY-(?:PQ-)?1|(?:pass(?:wd|word|phrase)|secret|credentials?|token|jaas[._]config|user[._]info|certificate[._]chain|truststore[._]certificates|` +
		`(?:master|private|access|secret|keystore|api)[._]?key)["']?\s*=\s*`
	// A properties file may also part a key from its value by a colon or a blank.
	parted = `\.(?:password|jaas\.config|user\.info)(?:\s*[:=]|\s)\s*`
	// anySetting is a later line of a properties file, which may be a plugin's.
	anySetting = `\s\w+\.[\w-]+\.[\w.-]+\s*=\s*`
)

func lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	startInProse  = lazy(`(?i)` + assigned)
	startInQuotes = lazy(`(?i)` + assigned + `|` + parted + `|SCRAM-SHA-\d+[: ]`)
	startInValue  = lazy(`(?i)` + assigned + `|` + parted + `|` + anySetting)
	quoted        = lazy(`"(?:[^"\\]|\\.)*"`)
	word          = lazy(`\S+`)
	// placeholder is what kdir's own messages have in a secret's place.
	placeholder = lazy(`^(?:\(hidden\)|"?SECRET["\]]|USER:PASSWORD$)`)
	// nextVoter is what stands before an @ in 1@CONTROLLER://a:9093,2@CONTROLLER://b:9093.
	nextVoter = lazy(`:\d+(?::[\w-]+)?,\s*\d+$`)
)

// HideInValue returns the value of a setting that is not secret itself, without
// the login of a URL, and without the value of another line that was joined to it.
func HideInValue(value string) string {
	if !strings.ContainsAny(value, "=:@ \t") {
		return value
	}
	return hideLogins(hideFrom(startInValue(), value))
}

// HideInMessage returns a message without the secrets in the input that it quotes.
// Outside quotes nothing tells where a secret ends, so the rest of its line goes too.
func HideInMessage(message string) string {
	lines := strings.Split(message, "\n")
	for i, line := range lines {
		line = quoted().ReplaceAllStringFunc(line, func(span string) string {
			return `"` + hideLogins(hideFrom(startInQuotes(), span[1:len(span)-1])) + `"`
		})
		lines[i] = word().ReplaceAllStringFunc(hideFrom(startInProse(), line), hideLogins)
	}
	return strings.Join(lines, "\n")
}

// HasLogin reports whether text holds a URL with a user or a password.
func HasLogin(text string) bool { return hideLogins(text) != text }

// hideFrom hides all that follows the first start of a secret.
func hideFrom(start *regexp.Regexp, text string) string {
	for _, match := range start.FindAllStringIndex(text, -1) {
		if rest := text[match[1]:]; rest != "" && !placeholder().MatchString(rest) {
			return text[:match[1]] + Hidden
		}
	}
	return text
}

// hideLogins goes up to each URL's last @, since people leave a password's @, / and # unescaped.
func hideLogins(text string) string {
	pieces := strings.Split(text, "://")
	for i, piece := range pieces {
		authority, _, _ := strings.Cut(piece, "/")
		end := strings.LastIndexByte(piece, '@')
		if i > 0 && end > 0 && strings.ContainsAny(authority, ":@") && !placeholder().MatchString(piece[:end]) &&
			!nextVoter().MatchString(piece[:end]) {
			pieces[i] = Hidden + piece[end:]
		}
	}
	return strings.Join(pieces, "://")
}

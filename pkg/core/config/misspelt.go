package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"kdir/pkg/core/filter"
	"kdir/store/properties"
)

// ownKeys are kdir's additions to server.properties, which Kafka ignores.
var ownKeys = []string{"log.dirs.free.space.warning.threshold", "log.dirs.free.space.threshold"}

// retiredKeys were real before 3.9, and resemble keys that decide a deletion.
var retiredKeys = []string{
	"log.cleanup.interval.mins", "log.delete.delay.ms", "log.flush.interval.ms.per.topic",
	"log.retention.bytes.per.topic", "log.retention.hours.per.topic", "log.roll.hours.per.topic",
	"log.segment.bytes.per.topic",
}

// decidingPrefixes start the broker keys that decide what is deleted, or where.
var decidingPrefixes = []string{
	"log.retention.", "log.cleanup.", "log.cleaner.", "log.local.retention.", "log.roll.", "log.segment.", "log.dir",
	"metadata.log.dir",
}

// NearMiss is a line of server.properties that Kafka silently ignores, although
// it seems meant to decide what is kept.
type NearMiss struct {
	key   string // as written
	meant string // the real key
	bom   bool   // the key is right, but a byte order mark hides it
}

func (m NearMiss) String() string {
	if m.bom {
		return fmt.Sprintf("a byte order mark hides the first key, %q, so Kafka ignores it; save the file without the mark",
			m.key)
	}
	return fmt.Sprintf("Kafka ignores the key %+.80q; did you mean %s?", m.key, m.meant)
}

// Misspelt returns the near misses among the keys of server.properties, sorted.
// A typo in a key that has no bearing on deletion is not one.
func Misspelt(static map[string]string) []NearMiss {
	var misses []NearMiss
	if hidden := properties.HiddenByBOM(static); hidden != "" {
		if meant := meantKey(hidden); decides(meant) {
			misses = append(misses, NearMiss{key: hidden, meant: meant, bom: true})
		}
	}
	for name := range static {
		if strings.HasPrefix(name, properties.BOM) {
			continue
		}
		if meant := meantKey(name); meant != name && decides(meant) {
			misses = append(misses, NearMiss{key: name, meant: meant})
		}
	}
	slices.SortFunc(misses, func(a, b NearMiss) int { return cmp.Compare(a.key, b.key) })
	return misses
}

// NearMisses is Misspelt as sentences, each with the place of its key.
func (l Layers) NearMisses() (sentences []string) {
	for _, miss := range Misspelt(l.Static) {
		sentences = append(sentences, fmt.Sprintf("%s: %s", l.started.Place(miss.key), miss))
	}
	return sentences
}

func decides(name string) bool {
	return slices.Contains(ownKeys, name) ||
		slices.ContainsFunc(decidingPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// meantKey returns the real broker key that name is, or most likely stands for, or "".
func meantKey(name string) string {
	known := brokerKeys()
	if known[name] != nil || slices.Contains(ownKeys, name) || slices.Contains(retiredKeys, name) {
		return name
	}
	plain := plainKey(name)
	if len(plain) < len("log.dir") { // too short to tell a typo from another word, such as port
		return ""
	}
	if brokerKey := BrokerKey(strings.TrimPrefix(plain, "log.")); brokerKey != "" {
		return brokerKey // a topic's key, which means nothing here
	}
	candidates := append(known.names(), ownKeys...)
	for _, spelling := range []string{plain, "log." + plain} {
		if nearest := filter.Nearest(spelling, candidates); nearest != "" {
			return nearest
		}
	}
	switch {
	case strings.HasPrefix(plain, "log.retention"): // such as log.retention.days
		return "log.retention.ms"
	case strings.HasPrefix(plain, "log.cleanup"):
		return "log.cleanup.policy"
	}
	return ""
}

// plainKey undoes the spellings of environment variables and of pasted text.
func plainKey(name string) string {
	plain := strings.Map(func(r rune) rune {
		switch {
		case r == '_' || r == '-' || r == '.':
			return '.'
		case r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)):
			return unicode.ToLower(r)
		}
		return -1
	}, name)
	return strings.TrimPrefix(strings.TrimPrefix(plain, "kafka."), "cfg.")
}

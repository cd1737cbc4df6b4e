package clients

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"hash"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/units"
	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
	"kdir/store/kraft"
)

// wholeQuotas are the quota keys of users and clients, and whether each takes only whole numbers.
var wholeQuotas = map[string]bool{
	"producer_byte_rate":       true,
	"consumer_byte_rate":       true,
	"request_percentage":       false,
	"controller_mutation_rate": false,
}

const ipQuota = "connection_creation_rate"

func quotaKeys(s Subject) []string {
	if s.Types[0] == IPs {
		return []string{ipQuota}
	}
	return slices.Sorted(maps.Keys(wholeQuotas))
}

// parseQuota takes a unit on a rate of bytes, as in 10MB.
func parseQuota(key, text string) (float64, error) {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil && wholeQuotas[key] {
		size, sizeErr := units.ParseSize(strings.TrimSuffix(text, "/s"))
		value, err = float64(size), sizeErr
	}
	switch {
	case err != nil || math.IsNaN(value) || value <= 0:
		return 0, failure.Invalid("%s is %.40q: it must be a number above 0", key, text)
	case value > math.MaxInt64 || key == ipQuota && value > math.MaxInt32:
		return 0, failure.Invalid("%s is %.40q, which is too large; delete the quota for no limit", key, text)
	case (wholeQuotas[key] || key == ipQuota) && value != math.Trunc(value):
		return 0, failure.Invalid("%s is %.40q: it must be a whole number", key, text)
	}
	return value, nil
}

// mechanisms are in the order of Kafka's numbers for them, from 1.
var mechanisms = []string{"SCRAM-SHA-256", "SCRAM-SHA-512"}

type credential struct {
	kraft.CredentialRecord
	saltedPassword []byte
}

// newCredential reads [iterations=N,]password=TEXT, and derives the keys of RFC 5802. No error quotes the text.
func newCredential(name kraft.Credential, text string) (c credential, err error) {
	const fewest, most = 4096, 16384
	mechanism := mechanisms[name.Mechanism-1]
	match := regexp.MustCompile(`(?s)^(?:iterations=(-?\d{1,9}),)?password=(.+)$`).FindStringSubmatch(unbracket(text))
	if match == nil {
		return c, failure.Invalid("%s must be written as %[1]s=[password=SECRET] or %[1]s=[iterations=N,password=SECRET]",
			mechanism)
	}
	iterations, _ := strconv.Atoi(match[1])
	if match[1] == "" || iterations == -1 {
		iterations = fewest
	}
	if iterations < fewest || iterations > most {
		return c, failure.Invalid("%s takes from %d to %d iterations, not %d", mechanism, fewest, most, iterations)
	}
	newHash := []func() hash.Hash{sha256.New, sha512.New}[name.Mechanism-1]
	c.CredentialRecord = kraft.CredentialRecord{Credential: name, Salt: []byte(rand.Text()), Iterations: int32(iterations)}
	if c.saltedPassword, err = pbkdf2.Key(newHash, match[2], c.Salt, iterations, newHash().Size()); err != nil {
		return c, err
	}
	sum := func(h hash.Hash, data []byte) []byte {
		h.Write(data)
		return h.Sum(nil)
	}
	c.StoredKey = sum(newHash(), sum(hmac.New(newHash, c.saltedPassword), []byte("Client Key")))
	c.ServerKey = sum(hmac.New(newHash, c.saltedPassword), []byte("Server Key"))
	return c, nil
}

// groupKey is a config of a group that kdir can check without a broker. A number
// has the broker's key group.KEY behind it, and limits in group.PROTOCOL.min.NAME and .max.NAME.
type groupKey struct {
	usual       string
	least, most int64
	words       []string
}

var groupKeys = map[string]groupKey{
	"consumer.session.timeout.ms":    {usual: "45000", least: 45_000, most: 60_000},
	"consumer.heartbeat.interval.ms": {usual: "5000", least: 5000, most: 15_000},
	"share.session.timeout.ms":       {usual: "45000", least: 45_000, most: 60_000},
	"share.heartbeat.interval.ms":    {usual: "5000", least: 5000, most: 15_000},
	"share.record.lock.duration.ms":  {usual: "30000", least: 15_000, most: 60_000},
	"share.auto.offset.reset":        {usual: "latest", words: []string{"earliest", "latest"}},
	"share.isolation.level":          {usual: "read_uncommitted", words: []string{"read_committed", "read_uncommitted"}},
}

func groupDefaults(key string, static map[string]string) (synonyms []config.Synonym) {
	k, known := groupKeys[key]
	if k.words == nil {
		key = "group." + key
	}
	if value, set := static[key]; set && k.words == nil {
		synonyms = append(synonyms, config.Synonym{Key: key, Value: value, Source: config.SourceStatic})
	}
	if known {
		synonyms = append(synonyms, config.Synonym{Key: key, Value: k.usual, Source: config.SourceDefault})
	}
	return synonyms
}

func (d disk) checkConfig(kind view.EntityType, key, value string) error {
	if kind == ClientMetrics {
		return checkSubscription(key, value)
	}
	k, known := groupKeys[key]
	switch {
	case !known:
		return failure.Invalid(
			"%.80q is not a group's config that kdir can check on disk; those are %s. A running broker checks any, through --bootstrap-server",
			key,
			strings.Join(slices.Sorted(maps.Keys(groupKeys)), ", "),
		)
	case k.words != nil && !slices.Contains(k.words, value):
		return failure.Invalid("%s is %.40q, not one of %s", key, value, strings.Join(k.words, ", "))
	case k.words != nil:
		return nil
	}
	protocol, name, _ := strings.Cut(key, ".")
	limit := func(side string, otherwise int64) int64 {
		return view.Config{Value: strings.TrimSpace(d.node.Static.Values["group."+protocol+"."+side+"."+name])}.Int(otherwise)
	}
	return checkRange(key, value, limit("min", k.least), limit("max", k.most))
}

func checkRange(key, value string, least, most int64) error {
	if n, err := strconv.ParseInt(value, 10, 32); err != nil || n < least || n > most {
		return failure.Invalid("%s is %.40q, not a whole number from %d to %d", key, value, least, most)
	}
	return nil
}

func checkSubscription(key, value string) error {
	selectors := []string{
		"client_id",
		"client_instance_id",
		"client_software_name",
		"client_software_version",
		"client_source_address",
		"client_source_port",
	}
	switch key {
	case "metrics":
		return nil
	case "interval.ms":
		return checkRange(key, value, 100, 3_600_000)
	case "match":
		for rule := range strings.SplitSeq(value, ",") {
			selector, pattern, _ := strings.Cut(rule, "=")
			if _, err := regexp.Compile(pattern); value != "" &&
				(err != nil || pattern == "" || strings.Contains(pattern, "=") || !slices.Contains(selectors, strings.TrimSpace(selector))) {
				return failure.Invalid("match has %.80q, which is not SELECTOR=REGEX with one of %s", rule,
					strings.Join(selectors, ", "))
			}
		}
		return nil
	}
	return failure.Invalid("a metrics subscription has no config %.80q, only metrics, interval.ms and match", key)
}

// unbracket lets a file have a value as --add-config takes it.
func unbracket(text string) string {
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		return text[1 : len(text)-1]
	}
	return text
}

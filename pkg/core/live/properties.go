package live

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/textfile"
	"kdir/pkg/core/filter"
	"kdir/store/properties"
	"kdir/store/secret"
)

// clientProperties is a --command-config file. Its values may be secrets, and stay out of every message.
type clientProperties map[string]string

const (
	protocolKey = "security.protocol"
	resolveKey  = "bootstrap.resolve.timeout.ms"
)

// librdkafkaKeys maps the names of the other common client to Kafka's own.
var librdkafkaKeys = map[string]string{
	"sasl.mechanisms": "sasl.mechanism", "sasl.username": "sasl.jaas.config", "ssl.ca.location": "ssl.truststore.location",
	"ssl.certificate.location": "ssl.keystore.location",
}

// clientConfig is what kdir takes from a --command-config file.
type clientConfig struct {
	options     []kgo.Opt
	apiTimeout  time.Duration // 0 if the file sets none
	resolveWait time.Duration
}

func readCommandConfig(path string) (config clientConfig, _ error) {
	if path == "" {
		return config, nil
	}
	content, err := textfile.Read(path, properties.MaxSize)
	if err != nil {
		return config, fmt.Errorf("--command-config: %w", err)
	}
	values, err := properties.Parse([]byte(content))
	if err == nil {
		config.options, err = clientProperties(values).options()
	}
	if err != nil {
		return config, failure.Invalid("%s: %w", path, err)
	}
	config.apiTimeout = clientProperties(values).apiTimeout()
	if millis, err := strconv.ParseUint(clientProperties(values).get(resolveKey), 10, 31); err == nil {
		config.resolveWait = time.Duration(millis) * time.Millisecond
	}
	return config, nil
}

// apiTimeout is how long the file lets Kafka's admin client keep trying. That client raises its default to request.timeout.ms.
func (p clientProperties) apiTimeout() time.Duration {
	if millis, err := strconv.ParseUint(p.get("default.api.timeout.ms"), 10, 31); err == nil {
		return time.Duration(max(millis, 1)) * time.Millisecond
	}
	millis, err := strconv.ParseUint(p.get("request.timeout.ms"), 10, 31)
	if request := time.Duration(millis) * time.Millisecond; err == nil && request > DefaultAPITimeout {
		return request
	}
	return 0
}

// get trims, as Kafka's ConfigDef does.
func (p clientProperties) get(key string) string { return strings.TrimSpace(p[key]) }

func (p clientProperties) options() (options []kgo.Opt, err error) {
	if err := cmp.Or(p.checkKeys(), p.resolve()); err != nil {
		return nil, err
	}
	for key, value := range p {
		if !secret.IsKey(key) && key != tokenURLKey { // a line that was joined to it must reach no message, and no broker's log
			p[key] = secret.HideInValue(value)
		}
	}
	if id := p.get("client.id"); id != "" {
		options = append(options, kgo.ClientID(id))
	}
	protocol := strings.ToUpper(cmp.Or(p.get("security.protocol"), "PLAINTEXT"))
	if !slices.Contains([]string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}, protocol) {
		return nil, fmt.Errorf("security.protocol is %.40q, not PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL", protocol)
	}
	if strings.HasPrefix(protocol, "SASL_") {
		mechanism, err := p.mechanism()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(mechanism))
	}
	if strings.HasSuffix(protocol, "SSL") {
		config, err := p.tlsConfig()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.Dialer(dialTLS(config)))
	}
	return options, nil
}

// checkKeys refuses a file that would connect with less security than its author meant.
func (p clientProperties) checkKeys() error {
	for key := range p {
		meant := librdkafkaKeys[key]
		if meant == "" && filter.Nearest(key, []string{protocolKey}) != "" {
			meant = protocolKey
		}
		if _, present := p[meant]; meant != "" && !present {
			return fmt.Errorf("%s is not one of Kafka's client properties; use %s", key, meant)
		}
	}
	return nil
}

func (p clientProperties) mechanism() (sasl.Mechanism, error) {
	name := cmp.Or(p.get("sasl.mechanism"), "GSSAPI, Kafka's default,")
	if !slices.Contains([]string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"}, strings.ToUpper(name)) {
		return nil, fmt.Errorf(
			"the SASL mechanism %.40s is not supported; set sasl.mechanism to PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER",
			name,
		)
	}
	if strings.EqualFold(name, "OAUTHBEARER") {
		return p.oauth()
	}
	login, err := parseJAAS(p.get("sasl.jaas.config"), "username", "password")
	if err != nil {
		return nil, fmt.Errorf(`sasl.jaas.config %w; it should read: MODULE required username="NAME" password="SECRET";`, err)
	}
	salted := scram.Auth{User: login["username"], Pass: login["password"], IsToken: strings.EqualFold(login["tokenauth"], "true")}
	switch strings.ToUpper(name) {
	case "PLAIN":
		return plain.Auth{User: salted.User, Pass: salted.Pass}.AsMechanism(), nil
	case "SCRAM-SHA-256":
		return salted.AsSha256Mechanism(), nil
	}
	return salted.AsSha512Mechanism(), nil
}

// parseJAAS returns the options of a login module: MODULE FLAG NAME=VALUE... ;
func parseJAAS(entry string, required ...string) (map[string]string, error) {
	// Compiled here and not at start-up, which most runs of kdir do without.
	head := regexp.MustCompile(`^[\w.$]+\s+(?i:required|requisite|sufficient|optional)\b`)
	option := regexp.MustCompile(`^\s*([\w.-]+)\s*=\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s;"']+)`)
	if entry == "" {
		return nil, errors.New("is missing")
	}
	rest := entry[len(head.FindString(entry)):]
	if rest == entry {
		return nil, errors.New("does not start with a login module and a flag")
	}
	options := map[string]string{}
	for match := option.FindStringSubmatch(rest); match != nil; match = option.FindStringSubmatch(rest) {
		options[match[1]], rest = unquote(match[2]), rest[len(match[0]):]
	}
	if strings.Trim(rest, "; \t") != "" {
		return nil, fmt.Errorf("cannot be read from character %d on", len(entry)-len(rest)+1)
	}
	for _, name := range required {
		if options[name] == "" {
			return nil, fmt.Errorf("has no %s", name)
		}
	}
	return options, nil
}

// unquote reads a token as Java's StreamTokenizer does.
func unquote(token string) string {
	if token[0] != '"' && token[0] != '\'' {
		return token
	}
	const written, meant = "abfnrtv", "\a\b\f\n\r\t\v"
	var out strings.Builder
	for i := 1; i < len(token)-1; i++ {
		b := token[i]
		if b == '\\' {
			i++
			b = token[i]
			if strings.IndexByte(written, b) >= 0 {
				b = meant[strings.IndexByte(written, b)]
			}
		}
		out.WriteByte(b)
	}
	return out.String()
}

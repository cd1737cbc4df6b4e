package policy

import (
	"cmp"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/config"
)

// Limit is a setting that decided a removal, where it is set, and the topics that have it.
type Limit struct {
	Name  string `json:"name"`
	Value string `json:"value"` // as Kafka prints it
	// Source is Kafka's name for the level; Origin says it for people, with the synonym.
	Source  config.Source `json:"source"`
	Origin  string        `json:"origin"`
	Assumed bool          `json:"assumed"`
	Topics  []string      `json:"topics"`
}

// Limits are those of one run. They let the user see a setting that the broker takes from elsewhere.
type Limits []Limit

// Add notes that a setting decided something for a topic. Call it topic by topic.
func (l *Limits) Add(topic string, s Setting) {
	at := slices.IndexFunc(*l, func(known Limit) bool {
		return known.Name == s.Name && known.Value == s.Value.Value && known.Origin == s.Origin && known.Assumed == s.Assumed
	})
	if at < 0 {
		*l = append(*l, Limit{s.Name, s.Value.Value, s.Source, s.Origin, s.Assumed, []string{topic}})
	} else if topics := &(*l)[at].Topics; (*topics)[len(*topics)-1] != topic {
		*topics = append(*topics, topic)
	}
}

// Print gives each limit one row.
func (l Limits) Print(page *ui.Page) {
	const maxNamed = 3
	table := ui.NewTable(ui.Left("LIMIT"), ui.Left("SET IN"), ui.Left("TOPICS"))
	for _, limit := range l {
		table.Row(Pair(limit.Name, limit.Value), Place(limit.Origin, limit.Assumed), ui.List(limit.Topics, maxNamed))
	}
	page.Table(table)
}

// Pair prints a config as people type it, such as retention.ms=7d.
func Pair(name, value string) string {
	return name + "=" + cmp.Or(strings.ReplaceAll(config.Humanize(name, value), " ", ""), value)
}

// Place prints where a setting comes from.
func Place(origin string, assumed bool) string {
	if assumed {
		return origin + " (assumed)"
	}
	return origin
}

package cmd

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"kdir/pkg/base/ui"
)

// TestAccidentsOnACluster is TestAccidents for retention run with --bootstrap-server alone. Records arrive out of order
// and from wrong clocks, and others delete some. No run without --yes may take a record that the stored policy keeps.
func TestAccidentsOnACluster(t *testing.T) {
	// Days that each topic keeps. Records are never exactly that old.
	keeps := map[string]int{"events": 3, "plain": 7, "table": 1 << 30, "vault": 1 << 30}
	topics := []string{"events", "plain", "table", "vault"}
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c, random := newFakeCluster(t,
				kfake.BrokerConfigs(map[string]string{"log.segment.bytes": "200"})), rand.New(rand.NewPCG(seed, 0))
			oneOf := func(choices ...string) string { return choices[random.IntN(len(choices))] }
			for _, topic := range topics {
				c.kdir(exitDone, "topics create --partitions 1 --topic "+topic+" --config "+accidentTopics[topic])
			}
			ages, starts := map[string][]int{}, map[string]int{}
			firstKept := func(topic string) int {
				rest := ages[topic][starts[topic]:]
				return starts[topic] + slices.IndexFunc(append(slices.Clip(rest), 0),
					func(age int) bool { return age < keeps[topic] })
			}
			for range 40 {
				topic, batch := oneOf("events", "plain", oneOf(topics...)), make([]int, 1+random.IntN(3))
				for i := range batch {
					batch[i] = []int{40, 40, 20, 9, 9, 5, 1, -400}[random.IntN(8)]
				}
				c.sendAged(topic, batch...)
				ages[topic] = append(ages[topic], batch...)
				if topic != "table" && random.IntN(3) == 0 {
					starts[topic] = min(firstKept(topic)+1, len(ages[topic]))
					c.kdir(exitDone, fmt.Sprint("records delete --yes --topic ", topic, " --before-offset ", starts[topic]))
				}
				flags := oneOf("", " --config retention.ms="+oneOf("7", "2d", "30d"), " --config cleanup.policy=delete",
					" --until-free 100%", " --now "+time.Now().AddDate(0, 1, 0).UTC().Format(time.RFC3339))
				line := "retention run --topic " + oneOf(topic, topic[:1]+"*", "*") + flags
				streams := ui.Streams{In: strings.NewReader(""), Out: io.Discard, Err: io.Discard}
				newApp(streams, func(string) string { return "" }, time.Now).
					execute(t.Context(),
						append(commandWords(line), "--settings", os.DevNull, "--bootstrap-server", c.ListenAddrs()[0]))
				for _, name := range topics {
					start, kept := int(c.logStart(name)), firstKept(name)
					if start > kept || name == topic && flags == "" && start != kept {
						t.Fatalf("after %s, %s starts at %d, and its policy keeps from %d on, of %v", line, name, start, kept,
							ages[name])
					}
					starts[name] = start
				}
			}
		})
	}
}

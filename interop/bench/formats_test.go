//go:build bench

package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// inKafkaFormat are the lines that also print the text of one of Kafka's tools.
var inKafkaFormat = []string{
	"topics list",
	"topics describe",
	"configs describe",
	"log-dirs describe",
	"groups list",
	"groups describe",
}

// TestFormats runs every command in each of its output formats on the larger nodes of TestGrowth, those that write as
// a dry run. The row is the command and format that take the most processor time compared with that command's JSON.
func TestFormats(t *testing.T) {
	for _, dimension := range dimensions() {
		t.Run(dimension.name, func(t *testing.T) {
			node := dimension.build(t, dimension.size)
			// These give the dry runs a backup to restore, and a group to delete.
			measure(t, node.command(t, "topics backup --to WORK/backup --topic t"))
			measure(t, node.command(t, "groups reset-offsets --group old --topic t --to-earliest --yes"))
			worst, worstRatio := row{Peer: "the same as JSON", Aim: within(5)}, 0.0
			for _, line := range growthLines {
				formats := []string{"table"}
				if slices.Contains(inKafkaFormat, line) {
					formats = append(formats, "kafka")
				}
				if slices.Contains(writingLines, line) {
					line += " --dry-run"
				}
				line = strings.TrimSuffix(line, " -o json")
				asJSON := measure(t, node.command(t, line, "-o", "json"))
				for _, format := range formats {
					other := measure(t, node.command(t, line, "-o", format))
					ratio := other.CPU.Seconds() / asJSON.CPU.Seconds()
					t.Logf("%-75s %-5s %8.3f s %8.3f s %5.1f", line, format, asJSON.CPU.Seconds(), other.CPU.Seconds(), ratio)
					if ratio > worstRatio {
						command, _, _ := strings.Cut(line, " -")
						worst.Name = fmt.Sprintf("%s -o %s, CPU for %d %s", command, format, dimension.size, dimension.name)
						worst.Kdir, worst.PeerTime, worstRatio = cost{Time: other.CPU, Memory: other.Memory}, asJSON.CPU, ratio
					}
				}
			}
			report(t, worst)
		})
	}
}

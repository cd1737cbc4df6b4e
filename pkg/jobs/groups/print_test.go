package groups

import (
	"strings"
	"testing"

	"kdir/store"
)

func TestKafkasColumnsFitTheRowsThatArePrinted(t *testing.T) {
	const name = "überweisungs-prüfer"
	d := Description{
		Listing: Listing{Groups: []Summary{{Name: name, Topics: []string{"a", "a-long-name-that-the-filter-left-out"}}}},
		Offsets: []Position{{Group: name, TopicPartition: store.TopicPartition{Topic: "a"}, Offset: 7}},
	}
	var out strings.Builder
	d.PrintKafka(&out)
	want := "\nGROUP               TOPIC           PARTITION  CURRENT-OFFSET  LOG-END-OFFSET  LAG             CONSUMER-ID     HOST            CLIENT-ID" +
		"\nüberweisungs-prüfer a               0          7               -               -               -               -               -\n"
	if out.String() != want {
		t.Errorf("got %s\nwant %s", &out, want)
	}
}

package groups

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdir/pkg/base/failure"
)

func TestAnOffsetsFileAsPeopleSaveIt(t *testing.T) {
	want := File{"": {{Topic: "orders"}: 5, {Topic: "orders", Partition: 1}: 7}}
	for _, text := range []string{
		"orders,0,5\norders,1,7",
		"\ufeffTopic;Partition;Offset\r\norders;0;5;\r\n\r\n\"orders\"; 1; 7\r\n",
		"orders\t0\t5\rorders\t1\t7\r",
	} {
		if got, err := ReadFile(strings.NewReader(text), "f"); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
}

func FuzzOffsetsFile(f *testing.F) {
	f.Add("g,orders,0,5\norders,1,1.5E+9")
	f.Fuzz(func(t *testing.T, text string) {
		if file, err := ReadFile(strings.NewReader(text), "f"); len(file) == 0 && !failure.IsInvalid(err) {
			t.Errorf("no offsets, and %v", err)
		}
	})
}

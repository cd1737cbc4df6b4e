package payload

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"kdir/pkg/base/ui"
	"kdir/store/storetest"
)

var jsonSeeds = []string{
	`{"a":[1,-0.5e+3,true,false,null,{},[]],"b\u0041\n":"a longer text with \"quotes\" and \\","a":2E7}`,
	" { \"서울\" : [ \"\x7f\u0085\u00a0\" , \"\\ud83d\\ude00\\ud800\\/\" ] ,\t\"\" : { } }\r\n",
	`"text"`, `-10`, `[999999999999999999,9999999999999999999,0,-0]`, ``,
}

func asJSON(value any) []byte { return storetest.OK(json.Marshal(value)) }

// checkJSON holds both parsers against encoding/json.
func checkJSON(t *testing.T, p []byte) {
	var compact bytes.Buffer
	got := compactJSON(p)
	if valid := utf8.Valid(p) && json.Compact(&compact, p) == nil; valid != (got != nil) {
		t.Fatalf("%.200q is valid: %v, and gives %.200q", p, valid, got)
	} else if !valid {
		return
	}
	if want := ui.EscapeJSON(compact.Bytes()); !bytes.Equal(got, want) {
		t.Fatalf("%q gives %q, want %q", p, got, want)
	}
	var want any
	decoder := json.NewDecoder(bytes.NewReader(p))
	decoder.UseNumber()
	if err := decoder.Decode(&want); err != nil || !bytes.Equal(asJSON(everything.pick(p)), asJSON(want)) {
		t.Fatalf("%q is parsed as %#v, want %#v (%v)", p, everything.pick(p), want, err)
	}
	if spelling := jsonField(got, p).spelling; bytes.ContainsAny(spelling, "\r\n") ||
		bytes.ContainsFunc(spelling, isTerminalControl) {
		t.Fatalf("%q would stand in a line", p)
	}
}

func TestJSONIsReadAsTheLibraryReadsIt(t *testing.T) {
	const alphabet = "{}[]\",:\\ \n-+.019eEutn\x00\x1f\x7f\x80\xc2\xff"
	random := rand.New(rand.NewPCG(7, 8))
	for range 30_000 {
		p := []byte(jsonSeeds[random.IntN(len(jsonSeeds))])
		for range random.IntN(3) {
			at, added := random.IntN(len(p)+1), alphabet[random.IntN(len(alphabet)):][:random.IntN(2)]
			p = append(append(p[:at:at], added...), p[min(at+random.IntN(2), len(p)):]...)
		}
		checkJSON(t, p)
	}
	for _, depth := range []int{maxJSONDepth, maxJSONDepth + 1} {
		checkJSON(t, []byte(strings.Repeat("[", depth)+strings.Repeat("]", depth)))
	}
}

func FuzzJSON(f *testing.F) {
	for _, seed := range jsonSeeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(checkJSON)
}

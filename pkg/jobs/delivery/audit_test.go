package delivery

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/filter"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

// keyed makes a record for each key, all stamped alike.
func keyed(at record.Timestamp, keys ...string) (records []record.Record) {
	for _, key := range keys {
		records = append(records, storetest.Record(at, key, "v"))
	}
	return records
}

func holding(name string, keys ...string) storetest.Topic {
	return storetest.Topic{Name: name, Fill: func(l *storetest.Log) { l.Add(keyed(1, keys...)...) }}
}

// tryAudit audits the first topic by key. A second one takes the dead letters.
func tryAudit(t *testing.T, options Options, topics ...storetest.Topic) (*Report, error) {
	t.Helper()
	dir := storetest.Build(t, storetest.Node{Topics: topics})
	cluster, err := store.OpenCluster(storetest.Options(dir))
	storetest.Must(t, err)
	opened := make([]*Topic, 2)
	for i, topic := range topics {
		opened[i], err = OpenTopic(cluster, filter.Filter{Topics: []string{topic.Name}})
		storetest.Must(t, err)
	}
	options.Source, err = ParseSource("key")
	storetest.Must(t, err)
	options.sortBytes = cmp.Or(options.sortBytes, 1<<16)
	return Audit(t.Context(), opened[0], opened[1], options)
}

func mustAudit(t *testing.T, options Options, topics ...storetest.Topic) *Report {
	t.Helper()
	report, err := tryAudit(t, options, topics...)
	storetest.Must(t, err)
	return report
}

func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func list(text string) *List { return &List{"sent.txt", strings.NewReader(text)} }

func (s IDs) numbers() (numbers []int64) {
	for _, r := range s.Ranges {
		for n := r.First; n <= r.Last; n++ {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

func TestCountsEqualThoseOfPlainMaps(t *testing.T) {
	const highest = 200
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		copies, deadLettered := map[int64]int64{}, map[int64]bool{}
		draw := func(note func(int64)) func(*storetest.Log) {
			return func(l *storetest.Log) {
				for range random.IntN(120) {
					n := random.Int64N(highest)
					note(n)
					l.Add(keyed(1, strconv.FormatInt(n, 10))...)
				}
			}
		}
		options := Options{Expect: []Range{{5, 40}, {42, 42}, {90, 150 + random.Int64N(100)}}, sortBytes: 1 + random.IntN(5000)}
		sent := IDs{Ranges: options.Expect}.numbers()
		if seed%2 == 0 {
			options.Expect, options.List = nil, list(strings.ReplaceAll(strings.Trim(fmt.Sprint(sent), "[]"), " ", "\n"))
		}
		report := mustAudit(t, options,
			storetest.Topic{Name: "main", Partitions: 3, Fill: draw(func(n int64) { copies[n]++ })},
			storetest.Topic{Name: "parked", Fill: draw(func(n int64) { deadLettered[n] = true })})

		var missing, dead, repeated, unexpected []int64
		var extra int64
		for n := range int64(300) {
			switch expected := slices.Contains(sent, n); {
			case copies[n] > 0 && !expected:
				unexpected = append(unexpected, n)
			case copies[n] == 0 && expected && deadLettered[n]:
				dead = append(dead, n)
			case copies[n] == 0 && expected:
				missing = append(missing, n)
			}
			if copies[n] > 1 {
				repeated, extra = append(repeated, n), extra+copies[n]-1
			}
		}
		equal(
			t,
			fmt.Sprint("seed ", seed),
			[][]int64{missing, dead, repeated, unexpected, {extra, int64(len(missing)), int64(len(sent))}},
			[][]int64{report.IDs.Missing.numbers(), report.IDs.DeadLettered.numbers(), report.IDs.Duplicated.numbers(),
				report.IDs.Unexpected.numbers(), {report.Duplicates, report.Missing, report.Expected}},
		)
	}
}

func TestCauseOfADuplicate(t *testing.T) {
	for want, batches := range map[Cause][2]storetest.Batch{
		Retry:       {{Records: keyed(5, "1")}, {Records: keyed(5, "1")}},
		Unknown:     {{Records: keyed(5, "1")}, {Records: keyed(5, "1", "2")}},
		Resend:      {{Records: keyed(5, "1"), Producer: 7}, {Records: keyed(5, "1"), Producer: 7}},
		NewProducer: {{Records: keyed(5, "1"), Producer: 7}, {Records: keyed(5, "1"), Producer: 8}},
	} {
		report := mustAudit(t, Options{},
			storetest.Topic{Name: "t", Fill: func(l *storetest.Log) { l.Append(batches[0]); l.Append(batches[1]) }})
		equal(t, "cause", want, report.Causes[0].Cause)
		equal(t, "guarantees", []Guarantee{AtMostOnce, ExactlyOnce}, report.RulesOut)
	}
	same := &occurrence{Copy: Copy{ProducerID: 7, Sequence: 3}}
	equal(t, "same sequence", ForgottenProducer, causeOf(same, same))
	equal(t, "twice in one batch", Unknown, mustAudit(t, Options{}, holding("t", "1", "1")).Causes[0].Cause)
}

func TestOnlyAFirstCopyCanBeReordered(t *testing.T) {
	report := mustAudit(t, Options{Prefix: "m-"}, holding("t", "m-1", "m-4", "m-2", "m-003", "m-1", "m-5"))
	equal(t, "reordered", []Range{{2, 3}}, report.IDs.Reordered.Ranges)
}

func TestAnAbortedAttemptIsNoDuplicate(t *testing.T) {
	topic := storetest.Topic{Name: "t", Fill: func(l *storetest.Log) {
		for _, commit := range []bool{false, true} {
			l.Append(storetest.Batch{Records: keyed(1, "1"), Producer: 7, Transactional: true})
			l.EndTransaction(7, 1, commit)
		}
		l.Append(storetest.Batch{Records: keyed(1, "1"), Producer: 7, Transactional: true})
		l.Add(keyed(1, "2")...)
	}}
	committed := mustAudit(t, Options{}, topic)
	equal(t, "records, duplicates, left out", []int64{2, 0, 2},
		[]int64{committed.Records, committed.Duplicates, committed.Uncommitted})
	equal(t, "uncommitted duplicates", 2, mustAudit(t, Options{Uncommitted: true}, topic).Duplicates)
}

func TestGapsAreMissingOnlyInAnEvidentSequence(t *testing.T) {
	equal(t, "dense", []Range{{12, 13}}, mustAudit(t, Options{}, holding("t", "10", "11", "14")).IDs.Missing.Ranges)
	equal(t, "sparse", FromNothing, mustAudit(t, Options{}, holding("t", "10", "5000", "9223372036854775806")).Expectation)
	equal(t, "mixed", 0, mustAudit(t, Options{}, holding("t", "1", "2", "4", "x")).Missing)
}

func TestDeletedRecordsProveNoLoss(t *testing.T) {
	report := mustAudit(t, Options{Expect: []Range{{1, 3}}}, storetest.Topic{Name: "t", Fill: func(l *storetest.Log) {
		l.Add(keyed(1, "1", "2", "3")...)
		l.Start = 2
	}})
	if report.Missing != 2 || len(report.RulesOut) > 0 || !failure.IsFound(report.Verdict()) {
		t.Errorf("got %+v", report)
	}
}

func TestListsAreCappedAndCountsAreNot(t *testing.T) {
	got := mustAudit(t, Options{Expect: []Range{{1, 1e15}}, MaxRanges: 2}, holding("t", "2", "4", "6")).IDs.Missing
	equal(t, "missing", fmt.Sprint(int64(1e15-3), []Range{{1, 1}, {3, 3}}, int64(1e15-5)),
		fmt.Sprint(got.Count, got.Ranges, got.Unlisted))
}

func TestLongIDsStayDistinct(t *testing.T) {
	long := strings.Repeat("x", 5000)
	report := mustAudit(t, Options{List: list(long + "a\n")}, holding("t", long+"a", long+"b", long+"b"))
	equal(t, "distinct, duplicates, missing", []int64{2, 1, 0}, []int64{report.Distinct, report.Duplicates, report.Missing})
}

func TestListAsPeopleSaveIt(t *testing.T) {
	for _, text := range []string{
		"a\nb\nc", "\ufeffa\r\nb\r\nc\r\n", "a\rb\rc\r", "\xff\xfea\x00\n\x00b\x00\n\x00c\x00",
		"# sent\nID\n\n \"a\" \nb,,\n,,\nc\t\nc\n\x1a",
	} {
		report := mustAudit(t, Options{List: list(text)}, holding("t", "a", "c"))
		equal(t, strconv.Quote(text), "3 [b]", fmt.Sprint(report.Expected, report.IDs.Missing.Texts))
	}
	for _, c := range []struct{ key, text, want string }{
		{"1", "1\r\n1,000\r\n", `line 2: "1,000" is not plain digits`},
		{"a", "a;12:00\n", "keep only the column"},
		{"a", "Sent on Monday\na\n", "has a space"},
		{"é", "\xe9\n", "not UTF-8"},
		{"a", "a\x00\n\x00", "NUL"},
		{"a", "\n", "lists no id"},
		{"a", strings.Repeat("a", maxLineBytes+1), "longer than the limit"},
	} {
		if _, err := tryAudit(t, Options{List: list(c.text)}, holding("t", c.key)); !failure.IsInvalid(err) ||
			!strings.Contains(err.Error(), c.want) {
			t.Errorf("%.20q: got %v, want %s", c.text, err, c.want)
		}
	}
	broken := &List{"sent.txt", io.MultiReader(strings.NewReader("a\nb\n"), failingReader{})}
	if _, err := tryAudit(t, Options{List: broken}, holding("t", "a")); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a list that breaks off: got %v", err)
	}
}

type failingReader struct{}

func (failingReader) Read([]byte) (int, error) { return 0, io.ErrClosedPipe }

func TestSources(t *testing.T) {
	r := record.Record{
		Key:     []byte("k"),
		Value:   []byte(`{"n":12345678901234567890,"a*":{"list":[0,{"id":"\u00e9"}]},"null":null}`),
		Headers: []record.Header{{Key: []byte("h"), Value: []byte("1")}, {Key: []byte("h"), Value: []byte("2")}},
	}
	for text, want := range map[string]string{
		"key": "k", "header:h": "2", "header:H": "", "json:n": "12345678901234567890", "json:$.a*.list[1].id": "é",
		"json:.a*.list.1.id": "é", "json:a*": "", "json:null": "", "json:*": "",
	} {
		source, err := ParseSource(text)
		storetest.Must(t, err)
		equal(t, text, want, string(source.find(&r)))
	}
}

func FuzzParseRanges(f *testing.F) {
	for _, seed := range []string{"1..30000", "7, 1..5,4..6", "1..30,000", "5..1", "0..9223372036854775807"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ranges, _ := ParseRanges(text)
		for i, r := range ranges {
			if r.First < 0 || r.count() <= 0 || i > 0 && r.First <= ranges[i-1].Last+1 {
				t.Fatalf("%q gave %v", text, ranges)
			}
		}
	})
}

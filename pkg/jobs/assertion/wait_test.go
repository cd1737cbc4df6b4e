package assertion

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/view"
)

func TestAwait(t *testing.T) {
	_, noTopic := filter.Filter{Topics: []string{"new"}}.SelectTopics(nil)
	down := errors.New("no broker answers")
	isFalse := failure.Found("a rule is false")
	usage := failure.Invalid("no directory")
	hangs := errors.New("hangs")
	for name, c := range map[string]struct {
		results []error // the last one repeats
		want    error
		takes   time.Duration
	}{
		"through a restart":         {[]error{down, noTopic, isFalse, nil}, nil, 3 * time.Second},
		"the last result counts":    {[]error{down, isFalse}, isFalse, time.Minute},
		"a check that is cut short": {[]error{isFalse, hangs}, isFalse, time.Minute},
		"wrong usage":               {[]error{usage}, usage, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			_, err := Await(t.Context(), time.Minute, func(ctx context.Context) (*Report, error) {
				result := c.results[0]
				if len(c.results) > 1 {
					c.results = c.results[1:]
				}
				if errors.Is(result, hangs) {
					<-ctx.Done()
				}
				return nil, result
			}, func(error) {})
			if !errors.Is(err, c.want) || time.Since(start) != c.takes {
				t.Errorf("%s: %v after %s", name, err, time.Since(start))
			}
		})
	}
}

func TestABrokersConfigIsCheckedOnEveryBroker(t *testing.T) {
	const key = "log.retention.hours"
	hours := func(value string) map[string]view.Config { return map[string]view.Config{key: {Value: value}} }
	for want, second := range map[Status]map[string]view.Config{Passed: hours("168"), Failed: hours("1"), Unknown: {}} {
		var suite Suite
		if err := suite.Add(nil, []string{key + " == 168"}); err != nil {
			t.Fatal(err)
		}
		snapshot := &view.Snapshot{
			BrokerConfigs:    hours("168"),
			ConfigsOfBrokers: map[int32]map[string]view.Config{1: hours("168"), 2: second},
		}
		outcomes := suite.checkSnapshot(snapshot, filter.Filter{}).Outcomes
		if last := outcomes[len(outcomes)-1]; last.Status != want || (last.Subject == "node") != (want == Passed) {
			t.Errorf("want %s, got %v", want, outcomes)
		}
	}
}

package capacity

import (
	"math"
	"strings"
	"testing"
	"time"

	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
)

// steadyCluster has disks of 100 GB, and 24 partitions of 2 GB that each take 1 GB a day.
func steadyCluster(brokers, factor int32, retentionMs string) *view.Snapshot {
	s := steadyNode(retentionMs, 0)
	s.Time, s.Brokers, s.Racks, s.Dirs = s.Time.AddDate(0, -1, 0), view.Known(int64(brokers)), map[int32]string{}, nil
	s.Topics[0].Partitions, s.Topics[0].ReplicationFactor = view.Known[int64](24), view.Known(int64(factor))
	s.Topics[0].Configs[config.SegmentBytes], s.Topics[0].Configs[deleteDelayKey] = view.Config{
		Value: "1",
	}, view.Config{
		Value: "0",
	}
	s.BrokerConfigs = map[string]view.Config{checkIntervalKey: {Value: "0"}}
	for id := range brokers {
		s.Racks[id] = ""
		s.Dirs = append(
			s.Dirs,
			view.Dir{
				Path:       "data",
				Broker:     view.Known(id),
				TotalBytes: view.Known(100 * gb),
				FreeBytes:  view.Known(100*gb - 48*gb*int64(factor)/int64(brokers)),
			},
		)
	}
	replica := s.Partitions[0]
	s.Partitions = nil
	for i := range 24 * factor {
		replica.Partition, replica.Broker = i/factor, view.Known(i%brokers)
		s.Partitions = append(s.Partitions, replica)
	}
	return s
}

func foresee(s *view.Snapshot, outlook Outlook) (*Future, error) {
	survey, err := NewSurvey(s, WhatIf{})
	if err == nil {
		err = survey.Foresee(s, outlook)
	}
	if err != nil {
		return nil, err
	}
	return survey.Future, nil
}

func TestFuture(t *testing.T) {
	const twoDays, month = "172800000", 30 * 24 * time.Hour
	for name, c := range map[string]struct {
		snapshot         *view.Snapshot
		outlook          Outlook
		fullest, oneLost float64
		needed           int
	}{
		"steady":                        {steadyCluster(4, 2, twoDays), Outlook{Horizon: month}, 0.24, 0.36, 4},
		"a loss moves only what can":    {steadyCluster(3, 3, twoDays), Outlook{Horizon: month}, 0.48, 0.48, 3},
		"ingest is fourfold":            {steadyCluster(4, 2, twoDays), Outlook{MonthlyGrowthPercent: 100, Horizon: 2 * month}, 0.96, 1.44, 6},
		"added brokers take their part": {steadyCluster(4, 2, twoDays), Outlook{Horizon: month, AddBrokers: 2}, 0.16, 0.20, 6},
		"a removed broker":              {steadyCluster(4, 2, twoDays), Outlook{Horizon: month, RemoveBrokers: []int32{3}}, 0.32, 0.48, 3},
		"a partition outgrows any disk": {steadyCluster(4, 2, "-1"), Outlook{Horizon: 98 * 24 * time.Hour}, 12, 18, 0},
	} {
		f, err := foresee(c.snapshot, c.outlook)
		if err != nil {
			t.Fatal(name, err)
		}
		last := f.Steps[len(f.Steps)-1]
		if math.Abs(last.Fullest-c.fullest) > 0.001 || math.Abs(last.FullestOneLost-c.oneLost) > 0.001 ||
			last.BrokersNeeded.Value != c.needed ||
			f.DaysUntilShort.Known != (c.oneLost > maxFill) {
			t.Errorf("%s: got %+v, short after %v", name, last, f.DaysUntilShort)
		}
	}
}

func TestFutureNamesTheDay(t *testing.T) {
	// Each disk has 12 replicas of 2 GB, and 1 GB more each day. Brokers are paired, so only two can take those of a lost one.
	f, err := foresee(steadyCluster(4, 2, "-1"), Outlook{Horizon: 8 * 24 * time.Hour})
	if err != nil || math.Abs(f.DaysUntilShort.Value-(90.0/18-2)) > 0.05 ||
		math.Abs(f.Disks[0].DaysUntilFull.Value-(100.0/12-2)) > 0.01 {
		t.Errorf("got %+v, %v", f, err)
	}
}

func TestFutureNamesWhatItCannotMeasure(t *testing.T) {
	s := steadyCluster(4, 2, "172800000")
	survey, err := NewSurvey(s, WhatIf{})
	if err != nil {
		t.Fatal(err)
	}
	for want, ingest := range []Amount{survey.Topics[0].DailyIngest, {}} {
		survey.Topics[0].DailyIngest = ingest
		if err := survey.Foresee(s, Outlook{Horizon: time.Hour}); err != nil || len(survey.Future.Unmeasured) != want {
			t.Errorf("with an ingest of %v: got %+v, %v", ingest, survey.Future, err)
		}
	}
}

func TestFutureRefuses(t *testing.T) {
	dead := steadyCluster(3, 2, "-1")
	dead.Dirs = dead.Dirs[:2]
	for why, c := range map[string]struct {
		snapshot *view.Snapshot
		outlook  Outlook
	}{
		"3 replicas, which need as many brokers, but there would be 2": {steadyCluster(3, 3, "-1"), Outlook{RemoveBrokers: []int32{0}}},
		"no broker 7":             {steadyCluster(3, 2, "-1"), Outlook{RemoveBrokers: []int32{7}}},
		"broker 2 did not tell":   {dead, Outlook{}},
		"pass --bootstrap-server": {steadyNode("-1", gb), Outlook{}},
		"a million times":         {steadyCluster(3, 2, "-1"), Outlook{MonthlyGrowthPercent: 1000, Horizon: 365 * 24 * time.Hour}},
	} {
		if _, err := foresee(c.snapshot, c.outlook); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("got %v, want %q", err, why)
		}
	}
	if f, err := foresee(dead, Outlook{RemoveBrokers: []int32{2}}); err != nil || f.Brokers != 2 {
		t.Errorf("without the dead broker: %+v, %v", f, err)
	}
	if _, err := NewSurvey(steadyCluster(3, 3, "-1"), WhatIf{Cluster: Cluster{Brokers: 2}}); err == nil {
		t.Error("two brokers passed for three replicas")
	}
}

package freespace

import (
	"testing"

	"kdir/pkg/base/units"
	"kdir/store"
)

func fromFile(levels Levels, values map[string]string) (Levels, error) {
	return levels.With(&store.ServerProperties{Path: "server.properties", Values: values})
}

func TestStatus(t *testing.T) {
	lowWarning := Defaults()
	lowWarning.Warn = Level{units.Space{Percent: 1}, "--free-space-warn"}
	highStop, _ := fromFile(Defaults(), map[string]string{stopKey: "20%"})
	flagBeatsFile, _ := fromFile(lowWarning, map[string]string{warnKey: "50%"})
	for _, c := range []struct {
		levels Levels
		free   int64
		want   Status
	}{
		{Defaults(), 100, OK}, {Defaults(), 99, Warn}, {Defaults(), 50, Warn}, {Defaults(), 49, Stop},
		{lowWarning, 20, OK}, {highStop, 150, Stop}, {flagBeatsFile, 20, OK},
	} {
		if got := c.levels.Status(1000, c.free); got != c.want {
			t.Errorf("%d of 1000 under %v is %s, want %s", c.free, c.levels, got, c.want)
		}
	}
}

func TestValuesInServerProperties(t *testing.T) {
	for text, want := range map[string]units.Space{
		"7 %": {Percent: 7}, "7": {Percent: 7}, "0.07": {Percent: 7}, "50GB": {Bytes: 5e10}, "1073741824": {Bytes: 1 << 30}, "0": {},
	} {
		if levels, err := fromFile(Defaults(), map[string]string{warnKey: text}); err != nil || levels.Warn.Space != want {
			t.Errorf("%q is %v, %v", text, levels.Warn, err)
		}
	}
	for _, text := range []string{"1", "0.5", "500", "-5", "${FREE}", "NaN", "Inf"} {
		if levels, err := fromFile(Defaults(), map[string]string{warnKey: text}); err == nil {
			t.Errorf("%q was taken for %v", text, levels.Warn)
		}
	}
}

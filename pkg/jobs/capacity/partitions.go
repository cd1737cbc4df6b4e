package capacity

import (
	"math"
	"math/big"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/lazy"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
)

// A broker keeps each segment's log file open, and maps its two indexes once it has used them.
const (
	filesPerSegment = 1
	mapsPerSegment  = 2
	// usualMapLimit is the default of vm.max_map_count on many Linux systems.
	usualMapLimit = 65_530
)

// Rate is records or bytes a second. The zero value is one that was not given.
type Rate struct {
	perSecond *big.Rat
	inBytes   bool
	typed     string
}

var (
	plainRate = lazy.Regexp(`^\d{1,30}(\.\d{1,30})?$`)
	// bitRate is how a network's speed is written. A size would take it for bytes, eight times as much.
	bitRate = lazy.Regexp(`[KMGT]i?b$|bps$|bits?$`)
)

// ParseRate reads 40, 2.5 or 10MB, each with or without /s.
func ParseRate(text string) (Rate, error) {
	rate := Rate{typed: strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(text), "/s"))}
	if bitRate().MatchString(rate.typed) {
		return Rate{}, failure.Invalid("%.100q looks like bits a second: divide it by 8 and write bytes, as 125MB/s", text)
	}
	if plainRate().MatchString(rate.typed) {
		rate.perSecond, _ = new(big.Rat).SetString(rate.typed)
	} else if bytes, err := units.ParseSize(rate.typed); err == nil {
		rate.perSecond, rate.inBytes = big.NewRat(bytes, 1), true
	}
	if rate.perSecond == nil || rate.perSecond.Sign() == 0 {
		return Rate{}, failure.Invalid("%.100q is not a rate above 0: write records a second, as 5000, or bytes, as 10MB/s", text)
	}
	return rate, nil
}

func (r Rate) String() string { return r.typed + "/s" }

// Throughput is the input of PartitionsFor. One of Producer and Consumer may be left out.
type Throughput struct {
	Target, Producer, Consumer Rate
	ReplicationFactor          int64
	Segments                   int64 // that a replica keeps
}

// PartitionCount is how many partitions a throughput needs, and what they cost the whole cluster.
type PartitionCount struct {
	Partitions   int64  `json:"partitions"`
	ForProducers Amount `json:"for_producers"`
	ForConsumers Amount `json:"for_consumers"`
	OpenFiles    int64  `json:"open_files"`
	MemoryMaps   int64  `json:"memory_maps"`

	asked Throughput
}

// PartitionsFor returns the larger of target ÷ producer and target ÷ consumer, rounded up.
func PartitionsFor(t Throughput) (*PartitionCount, error) {
	c := &PartitionCount{asked: t}
	var err error
	if c.ForProducers, err = t.Target.over(t.Producer); err != nil {
		return nil, err
	}
	if c.ForConsumers, err = t.Target.over(t.Consumer); err != nil {
		return nil, err
	}
	c.Partitions = max(c.ForProducers.Value, c.ForConsumers.Value)
	var m exact
	segments := m.scale(c.Partitions*t.ReplicationFactor, t.Segments, 1)
	c.OpenFiles, c.MemoryMaps = m.scale(segments, filesPerSegment, 1), m.scale(segments, mapsPerSegment, 1)
	if m.overflowed {
		return nil, failure.Invalid("that is more segments than kdir can count: lower --segments or --replication-factor")
	}
	return c, nil
}

func (r Rate) over(each Rate) (Amount, error) {
	if each.perSecond == nil {
		return Amount{}, nil
	}
	if r.inBytes != each.inBytes {
		return Amount{}, failure.Invalid("%s and %s cannot be compared: give every rate a unit, or none", r, each)
	}
	quotient := new(big.Rat).Quo(r.perSecond, each.perSecond)
	if quotient.Cmp(big.NewRat(math.MaxInt32, 1)) > 0 {
		return Amount{}, failure.Invalid(
			"%s at %s each needs more than the %s partitions that a topic can have; check the units",
			r,
			each,
			units.FormatCount(math.MaxInt32),
		)
	}
	whole := new(big.Int).Quo(quotient.Num(), quotient.Denom()).Int64()
	if !quotient.IsInt() {
		whole++
	}
	return Amount{Value: whole, Known: true}, nil
}

// Print shows the arithmetic.
func (c *PartitionCount) Print(page *ui.Page) {
	t := c.asked
	table := ui.NewTable(ui.Left(""), ui.Right(""), ui.Left(""))
	if c.ForProducers.Known {
		table.Row("For producers", units.FormatCount(c.ForProducers.Value),
			t.Target.String()+" ÷ "+t.Producer.String()+", rounded up")
	}
	if c.ForConsumers.Known {
		table.Row("For consumers", units.FormatCount(c.ForConsumers.Value),
			t.Target.String()+" ÷ "+t.Consumer.String()+", rounded up")
	}
	table.StyledRow(ui.Strong, "Partitions", units.FormatCount(c.Partitions), "the larger")
	table.Row(
		"Open files",
		units.FormatCount(c.OpenFiles),
		ui.Count(c.Partitions, "partition")+" × "+ui.Count(t.ReplicationFactor,
			"replica")+" × "+ui.Count(t.Segments, "segment")+", over all brokers",
	)
	table.Row("Memory maps", units.FormatCount(c.MemoryMaps), "at most two indexes for each segment")
	page.Table(table)
}

package cleaner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/config"
	"kdir/pkg/core/journal"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
)

const (
	// slowCleanerRate is the bytes a second that a cleaner is expected to read at least.
	slowCleanerRate = 25e6
	// transactionWait is a producer's default transaction.timeout.ms.
	transactionWait = time.Minute
	tellEvery       = 10 * time.Second
)

// offlineError is a failure that compacting on the stopped broker gets round.
type offlineError struct{ error }

// broker is what is known of one broker's cleaner.
type broker struct {
	off     error // why it does not run at all
	backoff time.Duration
	rate    float64 // bytes a second

	lastProgress time.Time
}

func (p *Plan) askBrokers(ctx context.Context) error {
	p.brokers = map[int32]*broker{}
	for _, r := range p.replicas((*Replica).isDue) {
		p.brokers[r.Broker] = &broker{}
	}
	byBroker(p.replicas((*Replica).isDue), func(id int32, replicas []*Replica) {
		layers, err := p.view.Client.BrokerLayers(ctx, id)
		if err != nil {
			for _, r := range replicas {
				r.fail(fmt.Errorf("broker %d: %w", id, err))
			}
		}
		*p.brokers[id] = brokerOf(id, layers)
	})
	return ctx.Err()
}

func brokerOf(id int32, layers config.Layers) broker {
	value := func(key string) config.Value {
		v, _ := layers.GetBroker(key) // the broker has accepted it
		return v
	}
	b := broker{
		backoff: time.Duration(min(value("log.cleaner.backoff.ms").Int(), time.Hour.Milliseconds())) * time.Millisecond,
		rate: max(min(value("log.cleaner.io.max.bytes.per.second").Float()/3, slowCleanerRate),
			1e3), // it reads twice, and writes
	}
	for _, off := range [][2]string{{"log.cleaner.threads", "0"}, {"log.cleaner.enable", "false"}} {
		if value(off[0]).Value == off[1] {
			b.off = offlineError{fmt.Errorf("the cleaner of broker %d is off, as %s is %s", id, off[0], off[1])}
		}
	}
	return b
}

// patience is how long a cleaner may show no progress. It shows none while it sleeps, and while it maps a log's keys.
func (r *runner) patience(b *broker, waiting []*Replica) time.Duration {
	if r.options.Wait > 0 {
		return r.options.Wait
	}
	var largest int64
	for _, replica := range waiting {
		largest = max(largest, replica.BytesBefore.Value)
	}
	return time.Minute + 2*b.backoff + time.Duration(min(float64(largest)/b.rate, 1e9))*time.Second
}

// await returns once no replica is due. Progress is a replica that is done, or smaller than ever before, so it cannot go on for ever.
func (r *runner) await(ctx context.Context) error {
	all, began := r.replicas((*Replica).isDue), time.Now()
	if len(all) == 0 {
		return nil
	}
	var total int64
	smallest := map[*Replica]int64{}
	for _, replica := range all {
		total, smallest[replica] = total+replica.BytesBefore.Value, replica.BytesBefore.Value
		r.brokers[replica.Broker].lastProgress, replica.lastAnswer = began, began
	}
	progress := r.env.Progress.Start("Compacting", total)
	defer progress.Done()
	r.tell("Waiting for the cleaners to compact %s, %s.", ui.Count(len(all), "replica"), units.FormatSize(total))
	for waiting, told := all, began; len(waiting) > 0; {
		if !live.Pause(ctx, min(2*time.Second, 50*time.Millisecond+time.Since(began)/8)) {
			return ctx.Err()
		}
		if err := r.keeper.check(ctx); err != nil {
			return err
		}
		byBroker(waiting, func(id int32, replicas []*Replica) { r.poll(ctx, r.brokers[id], replicas, began) })
		sizes, before := r.sizesOf(ctx, waiting), len(waiting)
		for _, replica := range waiting {
			size := sizes[replica.place()]
			if size.Known && size.Value < smallest[replica] {
				smallest[replica], r.brokers[replica.Broker].lastProgress = size.Value, time.Now()
			}
			if !replica.isDue() {
				replica.BytesAfter = size
				progress.Add(replica.BytesBefore.Value)
			}
		}
		byBroker(r.replicas((*Replica).isDue), func(id int32, replicas []*Replica) { r.giveUpIfStalled(ctx, id, replicas) })
		waiting = r.replicas((*Replica).isDue)
		if len(waiting) > 0 && (len(waiting) < before && time.Since(told) > tellEvery || time.Since(told) > 6*tellEvery) {
			told = time.Now()
			r.tell("Still waiting for %d of %s, on %s.", len(waiting), ui.Count(len(all), "replica"), brokersOf(waiting))
		}
	}
	return ctx.Err()
}

func brokersOf(replicas []*Replica) string {
	var ids []int32
	for _, r := range replicas {
		ids = append(ids, r.Broker)
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	return ui.Plural(len(ids), "broker") + " " + ui.List(ui.Ints(ids), 6)
}

// sizesOf returns the sizes that the replicas' brokers report now. One that fails here fails its fetches too, which is reported.
func (p *Plan) sizesOf(ctx context.Context, replicas []*Replica) map[view.ReplicaOn]view.Fact[int64] {
	topics, brokers, sizes := map[string]bool{}, map[int32]bool{}, map[view.ReplicaOn]view.Fact[int64]{}
	for _, r := range replicas {
		topics[r.partition.Topic], brokers[r.Broker] = true, true
	}
	s, err := p.view.DirSizes(ctx, func(id int32) bool { return brokers[id] }, func(name string) bool { return topics[name] })
	if err != nil {
		return nil
	}
	for _, r := range s.Partitions {
		sizes[view.ReplicaOn{TopicPartition: r.TopicPartition, Broker: r.Broker.Value}] = r.SizeBytes
	}
	return sizes
}

// poll looks once at each of a broker's replicas.
func (r *runner) poll(ctx context.Context, b *broker, replicas []*Replica, began time.Time) {
	for i, replica := range replicas {
		err := r.look(ctx, replica, time.Since(began))
		now := time.Now()
		if err == nil {
			if replica.lastAnswer = now; !replica.isDue() {
				b.lastProgress = now
			}
			continue
		}
		failing := replicas[i : i+1]
		if isSilence(err) {
			failing = replicas[i:] // each would take the whole timeout
		}
		for _, replica := range failing {
			if now.Sub(replica.lastAnswer) > journal.RetryTimeout(r.view.Client) && ctx.Err() == nil {
				replica.fail(fmt.Errorf("broker %d: %w", replica.Broker, err))
			}
		}
		if isSilence(err) {
			return
		}
	}
}

func (r *runner) look(ctx context.Context, replica *Replica, waited time.Duration) error {
	log, err := r.open(ctx, replica)
	if err != nil {
		return err
	}
	holds, err := holdsAny(ctx, log, r.view.Limits, replica.doomed)
	switch {
	case err != nil:
		return err
	case !holds:
		replica.State = Compacted
	case log.Stable < replica.CleanableEnd && waited > transactionWait:
		return r.surveyAgain(ctx, replica)
	}
	return nil
}

// surveyAgain finds what has come to hold the cleaner back since the plan.
func (r *runner) surveyAgain(ctx context.Context, replica *Replica) error {
	s, err := r.surveyWithRetries(ctx, replica, false, nil)
	if err != nil {
		return err
	}
	if replica.survey = s; len(s.doomed) == 0 {
		replica.State = Clean
	}
	return nil
}

// giveUpIfStalled blames a cleaner only for a replica that it may still clean.
func (r *runner) giveUpIfStalled(ctx context.Context, id int32, replicas []*Replica) {
	patience := r.patience(r.brokers[id], replicas)
	if time.Since(r.brokers[id].lastProgress) <= patience {
		return
	}
	var silence error
	for _, replica := range replicas {
		err := silence
		if err == nil {
			err = r.surveyAgain(ctx, replica)
		}
		switch {
		case ctx.Err() != nil:
		case err != nil:
			if replica.fail(fmt.Errorf("broker %d: %w", id, err)); isSilence(err) {
				silence = err
			}
		case replica.isDue() && r.lostRatio(ctx, replica.partition.topic):
			replica.fail(errors.New("somebody has changed its " + ratioKey + " before the cleaner came to it"))
		case replica.isDue():
			replica.fail(offlineError{fmt.Errorf(
				"the cleaner of broker %d has made no progress in %s (--wait): it has died, has given up on this log, "+
					"or is busy with others; see its log-cleaner.log", id, units.FormatDuration(patience))})
		}
	}
}

func (r *runner) lostRatio(ctx context.Context, t *topic) bool {
	own, err := ownConfigs(ctx, r.view.Client, t.Name, t.ID)
	return err == nil && !Setting{Key: ratioKey, Value: forceSettings[ratioKey]}.isIn(own)
}

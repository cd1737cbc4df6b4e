package live

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store/storetest"
)

func TestAnotherBrokerAnswersOnceTheFirstIsDown(t *testing.T) {
	cluster := storetest.OK(kfake.NewCluster(kfake.NumBrokers(2), kfake.SeedTopics(1, "t")))
	defer cluster.Close()
	client := storetest.OK(Connect(t.Context(), Options{Servers: cluster.ListenAddrs()[1], Timeout: 5 * time.Second}))
	defer client.Close()
	storetest.Must(t, cluster.RemoveNode(1))
	_, _ = client.AllTopics(t.Context()) // this one may meet the closed connection
	if topics, err := client.AllTopics(t.Context()); err != nil || len(topics) != 1 {
		t.Errorf("%v, %v", topics, err)
	}
}

func TestABrokerThatHasLeftIsToldApart(t *testing.T) {
	cluster := storetest.OK(kfake.NewCluster(kfake.NumBrokers(2), kfake.SeedTopics(1, "t")))
	defer cluster.Close()
	client := storetest.OK(Connect(t.Context(), Options{Servers: cluster.ListenAddrs()[0], Timeout: 5 * time.Second}))
	defer client.Close()
	storetest.Must(t, cluster.RemoveNode(1))
	if _, err := client.LogDirs(t.Context(), []int32{1},
		storetest.OK(client.AllTopics(t.Context()))); !errors.Is(err, ErrBrokerLeft) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyARequestThatChangesNothingIsRepeated(t *testing.T) {
	t.Parallel()
	cluster := fakeBroker(t, kfake.SeedTopics(1, "t"))
	client := storetest.OK(Connect(t.Context(), Options{Servers: cluster.ListenAddrs()[0], Timeout: time.Minute}))
	defer client.Close()
	hangUpOnce := func(key kmsg.Key) {
		cluster.ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, io.EOF, true })
	}
	hangUpOnce(kmsg.Metadata)
	if topics, err := client.AllTopics(t.Context()); err != nil || len(topics) != 1 {
		t.Errorf("%v, %v", topics, err)
	}
	for _, validateOnly := range []bool{true, false} {
		hangUpOnce(kmsg.CreateTopics)
		_, err := client.CreateTopic(t.Context(), NewTopic{Name: "new"}, validateOnly)
		if validateOnly != (err == nil) {
			t.Errorf("with validateOnly %t: %v", validateOnly, err)
		}
	}
}

func TestARequestAwaitsARestart(t *testing.T) {
	t.Parallel()
	address := stoppedServer(t)
	cluster := storetest.OK(kfake.NewCluster(kfake.Ports(address.Port)))
	options := Options{Servers: address.String(), Timeout: time.Minute, AwaitRestart: true}
	client := storetest.OK(Connect(t.Context(), options))
	defer client.Close()
	cluster.Close()
	answered := make(chan error)
	go func() {
		_, err := client.Topics(t.Context(), []string{"t"})
		answered <- err
	}()
	time.Sleep(5 * startPause)
	fakeBroker(t, kfake.Ports(address.Port), kfake.SeedTopics(1, "t"))
	storetest.Must(t, <-answered)
}

package live

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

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

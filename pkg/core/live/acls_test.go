package live

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store/kraft"
	"kdir/store/storetest"
)

func TestTheMoreACLsAreStoredTheFewerOneRequestDeletes(t *testing.T) {
	cluster := storetest.OK(kfake.NewCluster(kfake.NumBrokers(1)))
	t.Cleanup(cluster.Close)
	client := storetest.OK(Connect(t.Context(), Options{Servers: cluster.ListenAddrs()[0], Timeout: DefaultTimeout}))
	t.Cleanup(client.Close)
	sizes := make(chan int, 60)
	cluster.ControlKey(kmsg.DeleteACLs.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.DeleteACLsResponse)
		response.Results = make([]kmsg.DeleteACLsResponseResult, len(request.(*kmsg.DeleteACLsRequest).Filters))
		sizes <- len(response.Results)
		return response, nil, true
	})
	for stored, want := range map[int][]int{60: {60}, 10_000: {25, 25, 10}, 1_000_000: slices.Repeat([]int{1}, 60)} {
		done := storetest.OK(client.DeleteACLs(t.Context(), make([]kraft.ACL, 60), stored))
		var got []int
		for len(sizes) > 0 {
			got = append(got, <-sizes)
		}
		if len(done) != 60 || !slices.Equal(got, want) {
			t.Errorf("of %d stored, %d were deleted in requests of %v, want 60 in %v", stored, len(done), got, want)
		}
	}
}

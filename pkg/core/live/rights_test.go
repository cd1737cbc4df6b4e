package live

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store/storetest"
)

func TestTheRightsOnATopicAreKnownBeforeItExists(t *testing.T) {
	cluster := storetest.OK(kfake.NewCluster(kfake.NumBrokers(1)))
	t.Cleanup(cluster.Close)
	client := storetest.OK(Connect(t.Context(), Options{Servers: cluster.ListenAddrs()[0], Timeout: DefaultTimeout}))
	t.Cleanup(client.Close)
	cluster.ControlKey(kmsg.Metadata.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.MetadataResponse)
		response.Topics = []kmsg.MetadataResponseTopic{
			{Topic: new("t"), ErrorCode: kerr.UnknownTopicOrPartition.Code, AuthorizedOperations: 1 << kmsg.ACLOperationRead},
		}
		return response, nil, request.(*kmsg.MetadataRequest).IncludeTopicAuthorizedOperations
	})
	storetest.Must(t, client.CheckTopicRights(t.Context(), "it fails", "t", kmsg.ACLOperationRead))
	err := client.CheckTopicRights(t.Context(), "it fails", "t", kmsg.ACLOperationRead, kmsg.ACLOperationAlterConfigs)
	if err == nil || !strings.Contains(err.Error(), "ALTER_CONFIGS on TOPIC t") {
		t.Errorf("got %v", err)
	}
}

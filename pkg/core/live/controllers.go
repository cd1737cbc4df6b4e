package live

import (
	"context"
	"errors"
	"net"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var errNoController = errors.New("it is not a controller's listener; for a broker, pass --bootstrap-server")

// findControllers makes the controllers stand in for the brokers, with the active one as the home.
// The client library knows no controllers, so it gets each as a seed.
func (c *Client) findControllers(ctx context.Context) error {
	const controllerEndpoints = 2
	quorum, err := (&kmsg.DescribeClusterRequest{EndpointType: controllerEndpoints}).RequestWith(ctx, c.home)
	switch {
	case err != nil:
		return err
	case quorum.Version == 0 || quorum.ErrorCode == kerr.MismatchedEndpointType.Code:
		return errNoController
	case quorum.ErrorCode != 0:
		return refusal(quorum.ErrorCode, quorum.ErrorMessage)
	}
	var addresses []string
	for _, node := range quorum.Brokers {
		c.up = append(c.up, Broker{ID: node.NodeID})
		addresses = append(addresses, net.JoinHostPort(node.Host, strconv.Itoa(int(node.Port))))
	}
	if quorum.ControllerID < 0 || c.checkUp(quorum.ControllerID) != nil {
		return ErrStarting
	}
	if len(addresses) > 1 { // a sole one is reached at the address that has just worked
		if err := c.kafka.UpdateSeedBrokers(addresses...); err != nil {
			return err
		}
	}
	c.ClusterID, c.controllers = quorum.ClusterID, map[int32]*kgo.Broker{}
	for i, seed := range c.kafka.SeedBrokers() {
		c.controllers[c.up[i].ID] = seed
	}
	c.home.brokers = []*kgo.Broker{c.controllers[quorum.ControllerID]}
	return nil
}

// OnControllers reports whether the client talks to controllers. They then count as its brokers.
func (c *Client) OnControllers() bool { return c != nil && c.controllers != nil }

package live

import (
	"fmt"

	"kdir/store"
)

// CheckMember fails if a node is known to belong to another cluster than the client's.
func (c *Client) CheckMember(node *store.Node) error {
	if identity, err := node.Identity(); err == nil && (identity.ClusterID == "" || identity.ClusterID != c.ClusterID) {
		return fmt.Errorf("%s belongs to the cluster %q, but --bootstrap-server leads to %q; name a broker of the node's own cluster", node.Dirs[0].Path, identity.ClusterID, c.ClusterID)
	}
	return nil
}

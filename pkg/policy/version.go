package policy

import "kdir/pkg/config"

// Version returns the release that the node's files point to.
func (r *Resolver) Version() config.Version { return r.layers.Version }

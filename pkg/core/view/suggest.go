package view

import "kdir/pkg/base/ui"

// ChangeSuggester writes a command that changes a topic. On one replica of several that would be refused, or cost the others
// their records later, so it names the cluster even if the user has not.
func (v *View) ChangeSuggester() ui.Suggester {
	switch {
	case v.Mode == OnCluster: // as the user has named it
	case v.Mode.HasCluster():
		return v.Suggest.Cluster
	case v.HasPeers():
		return ui.Suggester{NodeFlags: []string{"--bootstrap-server", "HOST:PORT"}}
	}
	return v.Suggest.Node
}

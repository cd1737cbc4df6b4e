package ui

// Suggesters write commands for the node's files, for the running cluster, and for both at once.
type Suggesters struct{ Node, Cluster, Both Suggester }

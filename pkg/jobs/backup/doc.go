// Package backup copies topics out of a node, restores them with their offsets,
// and brings deleted ones back. store moves the bytes; this package decides what
// goes where, and carries what lies outside the logs: configs and group commits.
package backup

// maxNamed is how many names a sentence lists.
const maxNamed = 8

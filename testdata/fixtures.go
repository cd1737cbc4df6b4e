// Package testdata embeds the broker-written directories that README.md
// describes, so that a test finds them from any working directory.
package testdata

import _ "embed"

// Fixtures is a zstd-compressed tar archive with one directory per fixture.
//
//go:embed fixtures.tar.zst
var Fixtures []byte

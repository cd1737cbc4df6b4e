//go:build full

package kafka

// Full is true under `make interop-full`, where tests try more seeds.
const Full = true

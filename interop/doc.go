// Package interop proves kdir against real Apache Kafka brokers.
//
// Its tests carry the build tag "interop" and run with `make interop`, which
// needs a JDK and Maven. Long runs also carry "full", for `make interop-full`.
// ONLY=pattern picks tests by name.
package interop

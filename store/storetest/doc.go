// Package storetest gives tests directories to work on: ones that real brokers
// wrote, ones built from a description, and a disk in memory that can fill up
// and crash at any write.
package storetest

// Package bench times kdir beside its peers, in one run, and prints one table.
//
// Each benchmark is a test with the build tag "bench" that measures both sides
// and reports a row. A missed aim shows in the table and fails nothing.
//
//	make bench                   # everything, at the usual size
//	make bench ONLY=verify       # the tests whose names match
//	make bench SCALE=0.1         # a tenth of the usual size
package bench

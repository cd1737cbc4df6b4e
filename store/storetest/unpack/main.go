// Command unpack writes a copy of a broker-written test directory, for the demo
// and for trying kdir by hand.
package main

import (
	"fmt"
	"os"

	"kdir/store/storetest"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: go run ./internal/unpack FIXTURE DIR")
		os.Exit(2)
	}
	if err := storetest.Unpack(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

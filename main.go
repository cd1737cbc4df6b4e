// Kdir administers an Apache Kafka log directory on disk, with no broker and no JVM.
package main

import (
	"os"

	"kdir/cmd"
)

func main() {
	os.Exit(cmd.Main())
}

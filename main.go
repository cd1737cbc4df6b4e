// Kdir administers an Apache Kafka log directory on disk, with no broker and no JVM.
package main

import (
	"os"

	"kdir/cmd"
	"kdir/pkg/base/lazy"
)

func main() {
	lazy.FirstCollection()
	os.Exit(cmd.Main())
}

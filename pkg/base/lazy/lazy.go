// Package lazy keeps work out of the start of the process, which is most of the time of a small command.
package lazy

import (
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"sync"
)

// Regexp is regexp.MustCompile for a package's variable. It compiles at the first call.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// FirstCollection lets the heap grow to 8 MB before the first garbage collection, unless GOGC is set.
// The libraries nearly fill Go's usual 4 MB as they initialize, so even the smallest command would collect once.
func FirstCollection() {
	const delaying = 200
	if os.Getenv("GOGC") != "" {
		return
	}
	runtime.AddCleanup(new(*int), func(usual int) {
		if meanwhile := debug.SetGCPercent(usual); meanwhile != delaying {
			debug.SetGCPercent(meanwhile) // a command has chosen its own
		}
	}, debug.SetGCPercent(delaying))
}

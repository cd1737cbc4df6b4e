package cmd

import "runtime/debug"

// collectEarly trades some CPU time for about a third of the peak memory, unless the user has set GOGC.
func (a *app) collectEarly() (restore func()) {
	const percent = 30
	if a.getenv("GOGC") != "" {
		return func() {}
	}
	usual := debug.SetGCPercent(percent)
	return func() { debug.SetGCPercent(usual) }
}

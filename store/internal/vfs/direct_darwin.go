package vfs

// Direct returns w itself: only on Linux does kdir write past the page cache.
func Direct(w Writer) Writer { return w }

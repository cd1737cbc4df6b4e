package vfs

// OpenForWriting is always false: macOS has no leases.
func OpenForWriting(Reader) bool { return false }

// KeepOthersOut does nothing: macOS has no leases.
func KeepOthersOut(Writer) {}

// ProvesNoWriter is always false: macOS has no leases.
func ProvesNoWriter(FS, string, map[string]Writer) bool { return false }

//go:build !linux

package compact

func preferHugePages([]byte) {}

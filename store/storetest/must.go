package storetest

import "testing"

// Must ends the test if a step failed.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// OK unwraps a result in a test's set-up, where an error is a broken test.
func OK[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

//go:build (amd64 || arm64) && !purego

package goroutine

// Self returns a number that is not zero, and that no other live goroutine has.
// Here it is the address of the runtime's record of the caller.
func Self() uint64

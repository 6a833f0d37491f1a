//go:build !(amd64 || arm64) || purego

package goroutine

// Self returns a number that is not zero, and that no other live goroutine has.
func Self() uint64 { return traced() }

// Here returns the caller's Place.
func Here() Place { return Place{} }

// Prefetch does nothing.
func Prefetch(Place) {}

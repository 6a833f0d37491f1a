//go:build (amd64 || arm64) && !purego

package goroutine

// Self returns a number that is not zero, and that no other live goroutine has.
// Here it is the address of the runtime's record of the caller.
func Self() uint64

// Here returns the caller's Place.
func Here() Place

// Prefetch starts to bring into cache what the goroutine at p touches first when
// it resumes: the runtime's record of it, and its innermost frames.
func Prefetch(p Place)

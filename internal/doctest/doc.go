// Package doctest holds the tests of the manual: its Go code compiles, the
// tutorial prints what it shows, and relative links resolve.
//
// A Go block is a whole file, declarations, or the statements of a function
// that returns an error. The last two need no imports, may leave variables
// unused, and may use ctx, rt and a few other common names. A comment before
// a block, which readers do not see, declares further ones:
//
//	<!-- given: var root, secret string -->
package doctest

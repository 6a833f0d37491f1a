// Package fastmem holds the memory operations that shared rings need and Go
// lacks. Each has a portable twin with the same effect.
package fastmem

// Line is the size of a cache line.
const Line = 64

package goroutine

import _ "unsafe" // for linkname

// The runtime keeps these available to other packages (go.dev/issue/67401).

// Pin returns the number of the caller's processor, on which nothing else runs
// until [Unpin]. The caller must not block meanwhile.
//
//go:linkname Pin runtime.procPin
func Pin() int

// Unpin undoes [Pin].
//
//go:linkname Unpin runtime.procUnpin
func Unpin()

// Processor returns the number of the processor that the caller was just on.
func Processor() int {
	id := Pin()
	Unpin()
	return id
}

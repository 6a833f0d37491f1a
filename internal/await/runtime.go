package await

import _ "unsafe" // for linkname

// The runtime keeps these available to other packages (go.dev/issue/67401).

// goyield is runtime.Gosched onto the processor's own run queue. It takes no
// lock and wakes no thread.
//
//go:linkname goyield runtime.goyield
func goyield()

//go:linkname writeBarrier runtime.writeBarrier
var writeBarrier struct {
	enabled bool
	_       [3]byte
	_       uint64
}

// marking reports whether a garbage collection is under way.
func marking() bool { return writeBarrier.enabled }

// Package ofi is the back end for libfabric, and through it for Slingshot, EFA
// and the other networks that have a provider. It is built with cgo and the
// tag ofi, and loads the library when the first server opens.
//
// A server is one reliable-datagram endpoint with one completion queue. Frames
// are gathered into numbered packets, which land in buffers posted beforehand.
// Transfers are the provider's reads and writes, or else tagged messages. A
// Flush and a Poll each cross into C once.
package ofi

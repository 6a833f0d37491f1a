// Package ibv is the server for InfiniBand and RoCE, on libibverbs. It is built
// with the tag ibv and cgo on Linux, and loads the library when the first
// server is opened.
//
// A server has one completion queue and one shared receive queue, and makes a
// reliable queue pair for each peer that it is linked to. It offers
// [server.RMA], and sleeps on a completion channel. Its buffers take 1.5 MiB
// of locked memory, however many peers it has.
package ibv

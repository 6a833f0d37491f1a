// Package psm2 is the server for Omni-Path, on libpsm2's matched queues. It is
// built with the tag psm2 and cgo on Linux, and loads the library when the
// first server is opened.
//
// Each server has its own endpoint, whose UUID is the job. It offers
// [server.Tokens]: a transfer travels as tagged pieces, which the library
// delivers straight into the posted buffer.
//
// libpsm2 expects a job to end when one process does. It cannot cancel a send
// or a matched receive, its rendezvous through shared memory aborts the receiver
// if the sender has died, and a send into a full shared-memory queue spins
// until there is room. So that a peer may pause or die, every message here
// fits one packet of the library, is sent from the server's own memory, and
// needs a credit from its receiver.
//
// The library has no descriptor to wait on, so a sleep is [server.Sleep.Blind].
package psm2

// Package proto is the one protocol above all servers: eager and rendezvous
// transfer, matching, order, flow control, one-sided access, progress, failure
// and closing. docs/architecture.md describes it.
//
// A Device's state is guarded by its lock, or belongs to its single owner.
// Unexported methods of Device expect that lock held unless they say otherwise.
// Under it, code may take the locks of a region, a lease, a pool and the
// completion objects of package cq, but never that of another device: it sends
// that one mail.
package proto

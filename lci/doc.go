// Package lci is a Lightweight Communication Interface: messages, active
// messages, one-sided access and collectives between the processes of a job,
// over shared memory, TCP, libfabric, verbs and PSM2.
//
// [Open] joins the job and returns a [Runtime], which is the [Team] of all
// ranks. A Team has every way to communicate:
//
//   - [Team.Send] and [Team.Recv] match by rank and tag, and block only the
//     calling goroutine. [Team.PostSend] and [Team.PostRecv] never block.
//   - [Team.PutB] and [Team.PutMD] send active messages, whose tag picks a
//     handler ([Team.HandleFunc]) or a queue ([Team.HandleQueue]). PutB, for
//     buffered, sends a pool packet; PutMD, for medium and dynamic, sends any
//     size into memory that the target allocates.
//   - [Team.Put], [Team.Get] and [Team.FetchAdd] reach a [Region] of another
//     rank by its [Handle].
//   - [Team.Barrier] and [Team.Do] run collectives such as [Allreduce].
//
// A post says [Done], [Posted] or [Retry]; the options [Queued] and [Blocking]
// make it wait instead. Posted operations complete through the objects of
// package cq. The library makes progress by itself, unless told otherwise.
//
// Buffers are ordinary byte slices; [Bytes] and [Slice] convert others. Package
// lcitest runs many ranks within go test.
package lci

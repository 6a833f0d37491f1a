// Package shm is the server for ranks on one Linux host.
//
// Each pair of devices shares one anonymous file, passed over their
// authenticated socket, so nothing outlives the processes and only members of
// the job get in. It holds a ring for each direction and two batons: buffers
// that go back and forth, so that a reply is written into the cache lines that
// its request came in. Bulk data moves by cross-memory attach, or by a plain
// copy where it lies in library memory, and the other side helps if it is
// polling.
//
// A device polls only the connections that have been busy. It parks the others,
// and whoever publishes on a parked connection rings the device's bell, which
// wakes it if it sleeps.
package shm

// Package simtest holds the seeded simulation: random operations through the
// public API, checked against a model of the library's promises.
//
// One seed picks a job's size, network, faults and operations. In lockstep, one
// goroutine drives all ranks on package sim, and a seed replays exactly. The
// same operations also run with a goroutine for each rank, on package sim and
// on real servers: those that LCI_SERVERS names, or else shm and tcp.
//
//	go test ./lci/internal/simtest -run Lockstep -seeds 100000 -timeout 0
//	go test ./lci/internal/simtest -run Lockstep -first 4711 -seeds 1 -steps
package simtest

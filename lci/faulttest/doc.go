// Package faulttest holds only tests. They run jobs of real processes on Linux
// through deaths, pauses, floods and hostile surroundings, on shared memory and
// on TCP, or on the servers that LCI_SERVERS names.
//
// With -short they repeat less. Those that need namespaces or much memory are
// behind the build tag integration.
package faulttest

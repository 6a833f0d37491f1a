// Package psmhost prepares the process for libpsm2, which is set up through the
// environment alone, and tidies up after it. It serves both ways of reaching
// that library: directly, and through libfabric. It is empty except on Linux.
package psmhost

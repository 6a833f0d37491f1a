//go:build !linux

package bootstrap

// awaitRead is needed only for Slurm, which runs on Linux.
func awaitRead(socket) {}

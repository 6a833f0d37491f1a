//go:build !linux || purego

package tcp

import "syscall"

const canLend = false

// A pipe never opens here, so transfers are copied.
type pipe struct{}

func (*pipe) open() bool                          { return false }
func (*pipe) fill([]byte) int                     { return 0 }
func (*pipe) drain(int, int) (int, syscall.Errno) { return 0, syscall.ENOSYS }
func (*pipe) close()                              {}

func sendMore(fd int, b []byte) (int, syscall.Errno) { return send(fd, b) }

func reset(int) {}

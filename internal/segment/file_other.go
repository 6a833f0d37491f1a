//go:build !linux

package segment

import "golang.org/x/sys/unix"

// Create maps size bytes that no other process can reach.
func Create(_ string, size int) (fd int, mem []byte, err error) {
	mem, err = unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	return -1, mem, err
}

func discard(int, int) {}

package segment

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// Create makes an anonymous file of size bytes and maps it. The file counts
// against no file system, so the size of /dev/shm does not matter.
func Create(name string, size int) (fd int, mem []byte, err error) {
	fd, err = unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if errors.Is(err, unix.EMFILE) {
		return -1, nil, fmt.Errorf("creating shared memory: %w (raise ulimit -n)", err)
	}
	if err != nil {
		return -1, nil, fmt.Errorf("creating shared memory: %w", err)
	}
	if err = unix.Ftruncate(fd, int64(size)); err == nil {
		mem, err = Map(fd, size)
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, nil, fmt.Errorf("creating %d bytes of shared memory: %w", size, err)
	}
	return fd, mem, nil
}

// Map maps the first size bytes of a file from [Create].
func Map(fd, size int) ([]byte, error) {
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return nil, err
	}
	if st.Size < int64(size) { // touching the rest would raise SIGBUS
		return nil, fmt.Errorf("shared memory has %d bytes, not %d", st.Size, size)
	}
	return unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

// discard frees the file's pages, whoever maps them, and closes it.
func discard(fd, size int) {
	_ = unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, int64(size)) // else the last unmapping frees them
	_ = unix.Close(fd)
}

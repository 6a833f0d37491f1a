package psmhost

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// devices returns the value of PSM2_DEVICES. Unless the user has set it, a job
// on one host takes none of the adapter's contexts.
func devices(oneHost bool) string {
	if list := os.Getenv("PSM2_DEVICES"); list != "" {
		return list
	}
	if oneHost {
		return "self,shm"
	}
	return "self,shm,hfi"
}

// UsesHFI reports whether an endpoint opened under [Open] uses the adapter.
func UsesHFI(oneHost bool) bool {
	list := strings.ToLower(devices(oneHost))
	return strings.Contains(list, "hfi") || strings.Contains(list, "ips")
}

var envMu sync.Mutex

// Open calls open, which starts the library if need be and opens one endpoint,
// in an environment that allows several. After that endpoint has closed, the
// caller calls release.
func Open(oneHost bool, open func() error) (release func(), err error) {
	envMu.Lock()
	defer envMu.Unlock()
	env := map[string]string{"PSM2_MULTI_EP": "1", "PSM2_DEVICES": devices(oneHost)}
	release = func() {}
	if !UsesHFI(oneHost) {
		// The library would name the endpoint after the process, and a second
		// one would overwrite the first's queues. In its older format of
		// addresses, the name can be chosen.
		var number int
		if number, release, err = reserveNumber(); err != nil {
			return nil, err
		}
		env["PSM2_ADDR_FMT"], env["MPI_LOCALRANKID"] = "1", strconv.Itoa(number)
	}
	if err := withEnv(env, open); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// withEnv calls f with some variables set, and then puts them back.
func withEnv(env map[string]string, f func() error) (err error) {
	for key, value := range env {
		old, set := os.LookupEnv(key)
		if err := os.Setenv(key, value); err != nil {
			return err
		}
		defer func() {
			if set {
				err = errors.Join(err, os.Setenv(key, old))
			} else {
				err = errors.Join(err, os.Unsetenv(key))
			}
		}()
	}
	return f()
}

// reserveNumber returns a number that nobody else on this host gets before
// release is called or the process ends: the name of 20 bits that the kernel
// gives to a Unix socket bound without one. The socket never listens.
func reserveNumber() (number int, release func(), err error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, nil, fmt.Errorf("reserve an address: %w", err)
	}
	release = func() { _ = unix.Close(fd) }
	var addr unix.Sockaddr
	if err = unix.Bind(fd, &unix.SockaddrUnix{}); err == nil {
		addr, err = unix.Getsockname(fd)
	}
	if err == nil {
		_, err = fmt.Sscanf(addr.(*unix.SockaddrUnix).Name, "@%x", &number)
	}
	if err != nil {
		release()
		return 0, nil, fmt.Errorf("reserve an address: %w", err)
	}
	const abovePIDs = 1 << 22 // other programs' endpoints are named after those
	return abovePIDs + number, release, nil
}

// Unmap unmaps the queues of the given endpoints, 4 MiB each, which the
// library leaves mapped unless two disconnections happen to cross. No endpoint
// that was connected to them is open.
func Unmap(ids []uint64) error {
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return err
	}
	var errs []error
	for line := range strings.Lines(string(maps)) {
		_, file, ok := strings.Cut(line, fmt.Sprint("/psm2_shm.", os.Getuid()))
		if !ok || !slices.ContainsFunc(ids, func(id uint64) bool { return strings.HasPrefix(file, fmt.Sprintf("%016x", id)) }) {
			continue
		}
		var start, end uintptr
		if _, err := fmt.Sscanf(line, "%x-%x", &start, &end); err != nil {
			return fmt.Errorf("read /proc/self/maps: %w", err)
		}
		if _, _, errno := unix.Syscall(unix.SYS_MUNMAP, start, end-start, 0); errno != 0 {
			errs = append(errs, os.NewSyscallError("munmap", errno))
		}
	}
	return errors.Join(errs...)
}

package bootstrap

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"sync"
	"syscall"
)

// A socket is a connection to a launcher.
type socket interface {
	io.ReadWriteCloser
	syscall.Conn
}

func probeWire(Options) (string, error) {
	if !anySet("PMI_FD") {
		if anySet("PMI_PORT") {
			return "PMI_PORT is set", nil
		}
		return "", unsetError("PMI_FD or PMI_PORT")
	}
	fd, err := envInt("PMI_FD")
	if err != nil {
		return "", err
	}
	if _, err := syscall.Getpeername(fd); errors.Is(err, syscall.EBADF) || errors.Is(err, syscall.ENOTSOCK) {
		return "", fmt.Errorf("PMI_FD is %d, but that is not an open socket", fd)
	}
	return "PMI_FD is set", nil
}

// calledPort prevents a second call, which would crash Hydra. The session
// connects one at a time.
var calledPort bool

func connectWire() (*link, error) {
	if !anySet("PMI_FD") {
		if calledPort {
			return nil, errors.New("PMI_PORT takes one call from each rank")
		}
		l, err := connectPort(os.Getenv("PMI_PORT"))
		calledPort = err == nil
		return l, err
	}
	rank, err1 := envInt("PMI_RANK")
	size, err2 := envInt("PMI_SIZE")
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	return newWire(inherited()).handshake(rank, size)
}

// inherited returns the socket in PMI_FD. It stays in blocking mode, which it
// shares with the shell that may have started this process.
var inherited = sync.OnceValue(func() socket {
	fd, _ := envInt("PMI_FD")
	syscall.CloseOnExec(fd)
	return keptOpen{os.NewFile(uintptr(fd), "PMI_FD")}
})

// A keptOpen outlives its session, since the next cannot get another.
type keptOpen struct{ *os.File }

func (keptOpen) Close() error { return nil }

// connectPort calls a launcher that listens, and learns the rank from it.
func connectPort(address string) (l *link, err error) {
	id, err := envInt("PMI_ID")
	if err != nil {
		return nil, err
	}
	conn, err := net.DialTimeout("tcp", address, 6*patience)
	if err != nil {
		return nil, fmt.Errorf("PMI_PORT: %w", err)
	}
	defer func() {
		if err != nil {
			conn.Close()
		}
	}()
	w := newWire(conn.(*net.TCPConn))
	if _, err := w.call("initack", "cmd=initack pmiid="+strconv.Itoa(id)); err != nil {
		return nil, err
	}
	place := map[string]int{"rank": -1}
	for range 3 { // size, rank and debug
		m, err := w.receive(plainRequest)
		if err != nil {
			return nil, err
		}
		for key, value := range m {
			if n, err := strconv.Atoi(value); err == nil {
				place[key] = n
			}
		}
	}
	if l, err = w.handshake(place["rank"], place["size"]); err == nil {
		l.requests++
	}
	return l, err
}

func envInt(name string) (int, error) {
	n, err := strconv.Atoi(os.Getenv(name))
	if err != nil || n < 0 {
		return 0, fmt.Errorf("%s is %q, but must be a number", name, os.Getenv(name))
	}
	return n, nil
}

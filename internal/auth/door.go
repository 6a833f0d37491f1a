package auth

import (
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A door is a listener that answers even when the process has no descriptor
// left. A client in the kernel's queue would otherwise wait for ever, since it
// cannot tell that from a paused server.
type door struct {
	net.Listener
	spare  *os.File // given up for the moment of a refusal; nil if it was lost
	jammed int      // times in a row that a client has been left waiting
}

// maxJammed is how many times a door waits one grace for a descriptor.
const maxJammed = 20

var errNoFiles = errors.New("too many open files: raise `ulimit -n`")

// accept returns the next connection, or errNoFiles if it turned one away.
// Before that it calls makeRoom, which reports whether it may have freed a
// descriptor. If even the spare is gone for good, it closes the listener.
func (d *door) accept(p Protocol, makeRoom func() bool) (net.Conn, error) {
	for {
		if d.spare == nil {
			d.spare = newSpare()
		}
		conn, err := d.Accept()
		switch {
		case !errors.Is(err, syscall.EMFILE) && !errors.Is(err, syscall.ENFILE):
			d.jammed = 0
			return conn, err
		case !d.knocked(): // Accept needs a descriptor even to find nobody
			time.Sleep(grace)
		case makeRoom():
		case d.spare != nil:
			d.spare.Close()
			if conn, err = d.Accept(); err == nil {
				p.turnAway(conn)
			}
			d.spare = newSpare()
			return nil, errNoFiles
		case d.jammed < maxJammed:
			d.jammed++
			time.Sleep(grace)
		default:
			d.Close()
			return nil, errNoFiles
		}
	}
}

// knocked reports whether a client is waiting.
func (d *door) knocked() (waiting bool) {
	l, ok := d.Listener.(syscall.Conn)
	if !ok {
		return false
	}
	if raw, err := l.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			waiting = n > 0
		})
	}
	return waiting
}

func (p Protocol) turnAway(conn net.Conn) {
	_ = conn.SetReadDeadline(time.Now().Add(grace))
	_, _ = p.readMessage(conn) // closing on unread bytes would reset the connection
	_, _ = conn.Write(p.newMessage(full)[:])
	conn.Close()
}

func newSpare() *os.File {
	f, _ := os.Open(os.DevNull)
	return f
}

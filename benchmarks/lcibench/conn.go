package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"
)

const (
	connBuffer  = 64 << 10
	connTimeout = 10 * time.Second
)

// A framer is what a Go programmer would write without the library: messages
// behind their lengths, on a buffered net.Conn.
type framer struct {
	r      *bufio.Reader
	w      *bufio.Writer
	length [8]byte
}

// send writes a window of messages, and flushes once.
func (f *framer) send(w *window) error {
	for _, p := range w.slots {
		w.produce(p)
		binary.LittleEndian.PutUint64(f.length[:], uint64(len(p)))
		_, _ = f.w.Write(f.length[:]) // Flush reports any error
		_, _ = f.w.Write(p)
	}
	return f.w.Flush()
}

func (f *framer) receive(w *window) error {
	for _, p := range w.slots {
		if _, err := io.ReadFull(f.r, f.length[:]); err != nil {
			return err
		}
		if n := binary.LittleEndian.Uint64(f.length[:]); n != uint64(len(p)) {
			return fmt.Errorf("mismatch: a frame has %d bytes, not %d", n, len(p))
		}
		if _, err := io.ReadFull(f.r, p); err != nil {
			return err
		}
	}
	return w.consumeAll()
}

func connPingpong(b *bench, p *pair) (trial, error) {
	return b.connTrial(2, &p.out.window, &p.in.window)
}

func connStream(b *bench, p *pair) (trial, error) {
	ack := &window{slots: [][]byte{nil}}
	if b.rank == 0 {
		return b.connTrial(len(p.out.slots), &p.out.window, ack)
	}
	return b.connTrial(len(p.in.slots), ack, &p.in.window)
}

func (b *bench) connTrial(ops int, out, in *window) (trial, error) {
	connect := b.dial
	if b.rank == 0 {
		connect = b.accept
	}
	conn, err := connect()
	if err != nil {
		return trial{}, fmt.Errorf("-conn joins two ranks on one host: %w", err)
	}
	b.afterTrial(conn.Close)
	f := &framer{r: bufio.NewReaderSize(conn, connBuffer), w: bufio.NewWriterSize(conn, connBuffer)}
	send := func() error { return f.send(out) }
	receive := func() error { return f.receive(in) }
	return b.takeTurns(ops, []func() error{send}, []func() error{receive}), nil
}

func (b *bench) accept() (net.Conn, error) {
	address := "127.0.0.1:0"
	if b.conn == "unix" {
		dir, err := os.MkdirTemp("", "lcibench")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(dir)
		address = filepath.Join(dir, "socket")
	}
	l, err := net.Listen(b.conn, address)
	if err != nil {
		return nil, err
	}
	defer l.Close()
	defer time.AfterFunc(connTimeout, func() { l.Close() }).Stop()
	if err := b.dev.Send(b.ctx, 1, setupTag, []byte(l.Addr().String())); err != nil {
		return nil, err
	}
	return l.Accept()
}

func (b *bench) dial() (net.Conn, error) {
	status, err := b.dev.Recv(b.ctx, 0, setupTag, make([]byte, pageSize))
	if err != nil {
		return nil, err
	}
	return net.DialTimeout(b.conn, string(status.Data), connTimeout)
}

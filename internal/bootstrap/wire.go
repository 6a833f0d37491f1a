package bootstrap

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/golci/golci/internal/bootstrap/pmi"
)

// maxPiece is far below the 1,024 bytes that launchers advertise: Slurm fails
// from 1,000, and Hydra 4 cuts long values short without a word.
const maxPiece = 512

// A wire is a client of the PMI-1 wire protocol.
//
// A look-up must not wait for a barrier, which may itself wait for the message
// that needs the look-up. So two replies can be due, and whichever caller
// reads files the other's. Nothing reads while no reply is due.
type wire struct {
	conn  socket
	space string // the name of the job's key space

	writing sync.Mutex
	replies [2]chan pmi.Message // by kind

	turn chan struct{} // held by the caller that reads; guards the rest
	in   pmi.Reader
	err  error
}

// The kinds of request.
const (
	plainRequest = iota
	barrierRequest
)

func newWire(conn socket) *wire {
	return &wire{
		conn: conn, in: pmi.NewReader(conn), turn: make(chan struct{}, 1),
		replies: [2]chan pmi.Message{make(chan pmi.Message, 1), make(chan pmi.Message, 1)},
	}
}

// handshake is the start of every session.
func (w *wire) handshake(rank, size int) (*link, error) {
	if _, err := w.call("response_to_init", "cmd=init pmi_version=1 pmi_subversion=1"); err != nil {
		return nil, err
	}
	maxes, err := w.call("maxes", "cmd=get_maxes")
	if err != nil {
		return nil, err
	}
	limit, _ := strconv.Atoi(maxes["vallen_max"])
	piece, err := pieceFor(limit)
	if err != nil {
		return nil, err
	}
	name, err := w.call("my_kvsname", "cmd=get_my_kvsname")
	if err != nil {
		return nil, err
	}
	w.space = name["kvsname"]
	return &link{client: w, rank: rank, size: size, piece: piece, requests: 3}, nil
}

// pieceFor returns the length of piece for a launcher that advertises limit.
func pieceFor(limit int) (int, error) {
	if limit < 64 {
		return 0, fmt.Errorf("the launcher's values hold only %d bytes", limit)
	}
	return min(limit/2, maxPiece), nil
}

func (w *wire) put(key, value string) error {
	_, err := w.call("put_result", "cmd=put kvsname="+w.space+" key="+key+" value="+value)
	return err
}

func (w *wire) get(_ int, key string) (string, error) {
	m, err := w.call("get_result", "cmd=get kvsname="+w.space+" key="+key)
	return m["value"], err
}

func (w *wire) barrier() error {
	_, err := w.call("barrier_out", "cmd=barrier_in")
	return err
}

func (w *wire) absent() string {
	if !strings.HasPrefix(w.space, pmi.OwnPrefix) {
		return ""
	}
	value, _ := w.get(0, pmi.AbsentKey)
	return pmi.Unescape(value)
}

func (w *wire) abort(status int, reason string) {
	if w.send(fmt.Sprintf("cmd=abort exitcode=%d message=%s", status, pmi.Escape(reason))) == nil {
		// There is no reply. An exit now could reach the launcher first.
		time.Sleep(time.Second)
	}
}

func (w *wire) finalize() error {
	_, err := w.call("finalize_ack", "cmd=finalize")
	return errors.Join(err, w.conn.Close())
}

// call sends a request, and returns its reply, whose command must be want.
func (w *wire) call(want, request string) (pmi.Message, error) {
	if err := w.send(request); err != nil {
		return nil, err
	}
	m, err := w.receive(kindOf(want))
	if err == nil {
		err = m.Err()
	}
	if err != nil {
		return nil, err
	}
	if m["cmd"] != want {
		return nil, fmt.Errorf("the launcher sent %.60q in place of %q", m["cmd"], want)
	}
	return m, nil
}

func (w *wire) send(request string) error {
	w.writing.Lock()
	defer w.writing.Unlock()
	// Slurm takes all that one read returns for one request.
	awaitRead(w.conn)
	if _, err := io.WriteString(w.conn, request+"\n"); err != nil {
		return fmt.Errorf("the launcher hung up: %w", err)
	}
	return nil
}

func kindOf(reply string) int {
	if reply == "barrier_out" || reply == pmi.BarrierFailed {
		return barrierRequest
	}
	return plainRequest
}

// receive returns the next reply to a request of the given kind.
func (w *wire) receive(kind int) (pmi.Message, error) {
	for {
		select {
		case m := <-w.replies[kind]:
			return m, nil
		case w.turn <- struct{}{}:
		}
		var err error
		if len(w.replies[kind]) == 0 {
			err = w.file()
		}
		<-w.turn
		if err != nil {
			return nil, err
		}
	}
}

// file reads one reply into its place. Its failure is final.
func (w *wire) file() error {
	if w.err != nil {
		return w.err
	}
	m, err := w.in.Read()
	switch {
	case errors.Is(err, pmi.ErrSyntax):
		w.err = err
	case err != nil:
		w.err = fmt.Errorf("the launcher hung up: %w", err)
	default:
		select {
		case w.replies[kindOf(m["cmd"])] <- m:
		default:
			w.err = fmt.Errorf("the launcher sent %.60q unasked", m["cmd"])
		}
	}
	return w.err
}

package bootstrap

import (
	"bufio"
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/golci/golci/internal/auth"
)

// A note is one message between a rank and the root.
type note struct {
	kind noteKind
	n    int
	key  string
	text string
}

type noteKind byte

const (
	noteHello   noteKind = iota // to the root: rank n, of a job whose size is text
	noteFence                   // to the root: this rank is in its next fence
	noteGet                     // to the root: send key of rank n
	noteValue                   // key of rank n is text
	noteMissing                 // from the root: rank n has no such key
	noteRelease                 // from the root: a fence has ended; n is 1 if every value has been sent
	noteFailed                  // from the root: no more fences can end, because of text
	noteAbsent                  // to the root: who is missing? From it: text
	noteAbort                   // exit with status n, because of text
	noteBye                     // from the root: it hangs up, because of text
	noteKinds
)

const (
	noteHeader = 6 // kind, n and the length of key
	maxSealed  = noteHeader + maxKey + MaxValue + 16
)

var errDamaged = errors.New("a message was damaged or altered on its way")

func (m note) append(b []byte) []byte {
	b = binary.LittleEndian.AppendUint32(append(b, byte(m.kind)), uint32(m.n))
	return append(append(append(b, byte(len(m.key))), m.key...), m.text...)
}

func parseNote(b []byte) (note, error) {
	if len(b) < noteHeader || noteKind(b[0]) >= noteKinds || int(b[5]) > min(maxKey, len(b)-noteHeader) {
		return note{}, errDamaged
	}
	end := noteHeader + int(b[5])
	return note{noteKind(b[0]), int(int32(binary.LittleEndian.Uint32(b[1:]))), string(b[noteHeader:end]), string(b[end:])}, nil
}

// A channel carries notes over a connection, each sealed with AES-GCM under the
// key of the handshake. The nonce is the sender's side and a count, so a note
// cannot be dropped, repeated, reordered or reflected.
type channel struct {
	conn net.Conn
	aead cipher.AEAD
	side side

	in       *bufio.Reader
	received uint64

	mu      sync.Mutex
	queue   [][]note
	closed  bool
	writing bool // whoever set it owns sent
	sent    uint64
	writer  sync.WaitGroup
}

type side byte

const (
	rankSide side = iota
	rootSide
)

func newChannel(conn net.Conn, key auth.Key, s side) *channel {
	block, _ := aes.NewCipher(key[:]) // neither fails with a key of this size
	aead, _ := cipher.NewGCM(block)
	return &channel{conn: conn, aead: aead, side: s, in: bufio.NewReader(conn)}
}

func nonce(from side, count *uint64) []byte {
	*count++
	return binary.LittleEndian.AppendUint64([]byte{byte(from), 0, 0, 0}, *count)
}

// send queues notes, which must not change afterwards. It does not block. A
// failure shows in receive.
func (c *channel) send(notes ...note) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	c.queue = append(c.queue, notes)
	if !c.writing {
		c.writing = true
		c.writer.Go(c.write)
	}
}

func (c *channel) write() {
	out := bufio.NewWriter(c.conn)
	for {
		c.mu.Lock()
		queue := c.queue
		c.queue, c.writing = nil, len(queue) > 0
		c.mu.Unlock()
		if len(queue) == 0 {
			return
		}
		for _, notes := range queue {
			for _, m := range notes {
				plain := m.append(nil)
				frame := binary.LittleEndian.AppendUint16(nil, uint16(len(plain)+c.aead.Overhead()))
				_, _ = out.Write(c.aead.Seal(frame, nonce(c.side, &c.sent), plain, nil))
			}
		}
		_ = out.Flush()
	}
}

// receive has one caller at a time.
func (c *channel) receive() (note, error) {
	var length uint16
	if err := binary.Read(c.in, binary.LittleEndian, &length); err != nil {
		return note{}, err
	}
	if length > maxSealed {
		return note{}, errDamaged
	}
	sealed := make([]byte, length)
	if _, err := io.ReadFull(c.in, sealed); err != nil {
		return note{}, err
	}
	plain, err := c.aead.Open(sealed[:0], nonce(rootSide-c.side, &c.received), sealed, nil)
	if err != nil {
		return note{}, errDamaged
	}
	return parseNote(plain)
}

// close drops what has not been written.
func (c *channel) close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.conn.Close()
	c.writer.Wait()
}

// Package pmi reads and writes the lines of the PMI-1 wire protocol, for both
// its client and its server.
package pmi

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
)

// MaxLine is the longest line that a [Reader] accepts, newline included.
const MaxLine = 4096

// The extensions of package launch. A client uses them only if the name of
// the job's key space starts with OwnPrefix.
const (
	OwnPrefix = "lcirun-"
	// AbsentKey reads as a description, escaped, of the ranks that the current
	// barrier waits for.
	AbsentKey = "lcirun-absent"
	// BarrierFailed answers a barrier that cannot end. It is not a barrier_out
	// with an error code, which MPICH would take for success.
	BarrierFailed = "barrier_failed"
)

// A Message is the fields of one line. Its field "cmd" is not empty.
type Message map[string]string

// Err returns the failure that a reply reports. Hydra omits "rc" on success.
func (m Message) Err() error {
	if rc := m["rc"]; rc == "" || rc == "0" {
		return nil
	}
	if m["msg"] == "" {
		return fmt.Errorf("the launcher answered with error code %s", m["rc"])
	}
	return errors.New(Unescape(m["msg"]))
}

// Escape turns any text into a field's value.
func Escape(text string) string { return url.QueryEscape(text) }

// Unescape undoes Escape. It leaves other launchers' text as it is.
func Unescape(value string) string {
	if text, err := url.QueryUnescape(value); err == nil {
		return text
	}
	return value
}

// A Reader reads messages in bounded memory.
type Reader struct{ r *bufio.Reader }

// NewReader returns a Reader that reads from r.
func NewReader(r io.Reader) Reader { return Reader{bufio.NewReaderSize(r, MaxLine)} }

// Read returns the next message.
func (r Reader) Read() (Message, error) {
	line, err := r.r.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return nil, fmt.Errorf("%w: it is longer than %d bytes", ErrSyntax, MaxLine)
	}
	if err != nil {
		return nil, err
	}
	m := Message{}
	for word := range strings.FieldsSeq(string(line)) {
		// Launchers put bare words in their error messages.
		if key, value, ok := strings.Cut(word, "="); ok {
			m[key] = value
		}
	}
	if m["cmd"] == "" {
		return nil, fmt.Errorf("%w: no command in %.60q", ErrSyntax, line)
	}
	return m, nil
}

// ErrSyntax is wrapped by the error for a line that is not a message.
var ErrSyntax = errors.New("bad PMI-1 line")

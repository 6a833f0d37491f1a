package launch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// maxLine is the longest line that is sure to stay whole, and so the most
// memory that one stream takes.
const maxLine = 1 << 20

// An output merges the ranks' standard output and error into the keeper's.
type output struct {
	label          bool
	stdout, stderr *sink
	pipes          []*os.File
	copies         sync.WaitGroup
}

func newOutput(label bool) *output {
	o := &output{label: label, stdout: &sink{w: os.Stdout}, stderr: &sink{w: os.Stderr}}
	a, _ := os.Stdout.Stat()
	b, _ := os.Stderr.Stat()
	if os.SameFile(a, b) {
		o.stderr = o.stdout
	}
	return o
}

func (o *output) add(rank int, stdout, stderr *os.File) {
	label := ""
	if o.label {
		label = fmt.Sprintf("[%d] ", rank)
	}
	for pipe, to := range map[*os.File]*sink{stdout: o.stdout, stderr: o.stderr} {
		o.pipes = append(o.pipes, pipe)
		o.copies.Go(func() {
			defer pipe.Close() // if the sink has failed, the rank gets SIGPIPE
			(&stream{to: to, label: label}).copy(io.MultiReader(untilDeadline{pipe}, leftOver{pipe}))
		})
	}
}

// drain closes the channel when all that the pipes hold has been written. It
// does not wait for their end, which a process outside the job could delay.
func (o *output) drain(failed bool) <-chan struct{} {
	for _, pipe := range o.pipes {
		_ = pipe.SetReadDeadline(time.Now())
	}
	done := make(chan struct{})
	go func() {
		o.copies.Wait()
		// The caller's account of a failure needs a line of its own.
		if failed && o.stderr.open != nil {
			_ = o.stderr.open.write([]byte("\n"))
		}
		close(done)
	}()
	return done
}

// An untilDeadline ends at its file's deadline.
type untilDeadline struct{ f *os.File }

func (r untilDeadline) Read(p []byte) (int, error) {
	n, err := r.f.Read(p)
	if err != nil {
		err = io.EOF
	}
	return n, err
}

// A leftOver ends when its file, which does not block, is empty.
type leftOver struct{ f *os.File }

func (r leftOver) Read(p []byte) (n int, err error) {
	raw, err := r.f.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), p) })
	}
	if err != nil || n <= 0 {
		return 0, io.EOF
	}
	return n, nil
}

// A sink is a file that many streams write to.
type sink struct {
	mu   sync.Mutex
	w    io.Writer
	open *stream // the stream whose last line is unfinished
	err  error   // why output that was wanted has been lost
}

// A stream is one rank's standard output or error.
type stream struct {
	to    *sink
	label string
}

func (s *stream) copy(r io.Reader) {
	buf := make([]byte, 0, 512)
	for {
		old := len(buf)
		n, err := r.Read(buf[old:min(cap(buf), maxLine)])
		buf = buf[:old+n]
		full := len(buf) == cap(buf)
		whole := 0
		if i := bytes.LastIndexByte(buf[old:], '\n'); i >= 0 {
			whole = old + i + 1
		}
		if err != nil || whole == 0 && len(buf) == maxLine {
			whole = len(buf)
		}
		if whole > 0 && s.write(buf[:whole]) != nil || err != nil {
			return
		}
		buf = buf[:copy(buf, buf[whole:])]
		// Grow for a long line, and up to a pipe's capacity for a busy rank.
		if full && (whole == 0 || cap(buf) < 64<<10) {
			buf = slices.Grow(buf, min(2*cap(buf), maxLine)-len(buf))
		}
	}
}

func (s *stream) write(text []byte) error {
	to := s.to
	to.mu.Lock()
	defer to.mu.Unlock()
	out := text
	if broken := to.open != nil && to.open != s; broken || s.label != "" {
		out = nil
		if broken {
			out = append(out, '\n')
		}
		for line := range bytes.Lines(text) {
			if to.open != s {
				out = append(out, s.label...)
			}
			out, to.open = append(out, line...), nil
		}
	}
	to.open = nil
	if text[len(text)-1] != '\n' {
		to.open = s
	}
	_, err := to.w.Write(out)
	if err != nil && !errors.Is(err, syscall.EPIPE) {
		to.err = err
	}
	return err
}

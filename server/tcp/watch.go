package tcp

import "slices"

const (
	// maxDirect is the most connections that are all read without first asking
	// whether they have data. Among more, only one is.
	maxDirect = 2
	// promoteAt is how many times in a row a connection must be the poller's
	// only one with data, to be read directly from then on.
	promoteAt = 32
)

// A watcher knows where to look for data. Reading a socket directly saves a
// system call for the reader and a wake-up callback in the kernel, so the
// busiest connection stays out of the poller.
type watcher struct {
	direct  []*conn
	poller  *poller // of the others; nil until there is one
	skipped bool    // the last appendReady did not ask the poller

	favorite *conn
	streak   int
}

func (w *watcher) add(c *conn) error {
	if w.poller == nil {
		if len(w.direct) < maxDirect {
			w.direct = append(w.direct, c)
			return nil
		}
		p, err := newPoller()
		if err != nil {
			return err
		}
		w.poller = p
		w.demote(1)
	}
	return w.poller.add(c)
}

// demote hands all but the first n direct connections to the poller. Any that
// it will not take stay direct.
func (w *watcher) demote(n int) {
	w.direct = w.direct[:n+len(slices.DeleteFunc(w.direct[n:], func(c *conn) bool { return w.poller.add(c) == nil }))]
}

func (w *watcher) remove(c *conn) {
	if i := slices.Index(w.direct, c); i >= 0 {
		w.direct = slices.Delete(w.direct, i, i+1)
	} else if w.poller != nil {
		w.poller.remove(c)
	}
}

// appendReady appends the connections with data that are not direct. When the
// caller has frames to deliver, they wait for the next call, but only once.
func (w *watcher) appendReady(dst []*conn, hurry bool) []*conn {
	if w.skipped = hurry && !w.skipped; w.skipped || w.poller == nil {
		return dst
	}
	all := w.poller.appendReady(dst)
	switch ready := all[len(dst):]; {
	case len(ready) == 0:
	case len(ready) > 1 || ready[0] != w.favorite:
		w.favorite, w.streak = ready[0], 0
	case w.streak < promoteAt:
		w.streak++
	default:
		w.demote(0)
		w.poller.remove(w.favorite)
		w.direct, w.favorite = append(w.direct, w.favorite), nil
	}
	return all
}

func (w *watcher) appendDescriptors(dst []int) []int {
	for _, c := range w.direct {
		dst = append(dst, c.fd)
	}
	if w.poller != nil {
		dst = w.poller.appendDescriptors(dst)
	}
	return dst
}

func (w *watcher) close() {
	if w.poller != nil {
		w.poller.close()
	}
	*w = watcher{}
}

package await

// A Signal wakes one parked goroutine. Each Wake is taken by one Wait.
type Signal chan *processor

// NewSignal returns a Signal that has not been woken.
func NewSignal() Signal { return make(Signal, 1) }

// Wake ends the current Wait, or else the next one. It never blocks.
func (s Signal) Wake() {
	p := here()
	p.rivals.Add(1)
	s <- p
}

// Wait parks until Wake, or reports false if cancel is closed first.
func (s Signal) Wait(cancel <-chan struct{}) bool {
	var p *processor
	if cancel == nil {
		p = <-s
	} else {
		select {
		case p = <-s:
		case <-cancel:
			return false
		}
	}
	p.rivals.Add(-1)
	return true
}

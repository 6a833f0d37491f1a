package await

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// The states of an Alarm.
const (
	awake = iota
	rung
	onChannel
	onDescriptors
)

// deafSleep bounds a sleep on descriptors that Ring cannot end.
const deafSleep = 10 * time.Millisecond

// An Alarm lets one goroutine sleep on file descriptors, and any other end that
// sleep. It takes a descriptor of its own only once it has slept on others.
type Alarm struct {
	state atomic.Int32
	c     chan struct{}
	timer *time.Timer
	fds   []unix.PollFd
	limit unix.Timespec

	mu   sync.Mutex // keeps Ring from writing to a closed descriptor
	bell *bell
}

// NewAlarm returns an alarm that has not rung.
func NewAlarm() *Alarm { return &Alarm{c: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)} }

// Ring ends the current sleep, or else the next one.
func (a *Alarm) Ring() {
	if a.state.Load() == rung {
		return
	}
	switch a.state.Swap(rung) {
	case onChannel:
		select {
		case a.c <- struct{}{}:
		default:
		}
	case onDescriptors:
		a.mu.Lock()
		if a.bell != nil {
			a.bell.ring()
		}
		a.mu.Unlock()
	}
}

// Sleep returns when a descriptor is ready, the alarm rings, or limit has
// passed, if it is positive. It may return earlier.
func (a *Alarm) Sleep(readable, writable []int, limit time.Duration) {
	defer a.state.Store(awake)
	if len(readable)+len(writable) > 0 {
		a.poll(readable, writable, limit)
		return
	}
	if !a.state.CompareAndSwap(awake, onChannel) {
		return
	}
	if limit <= 0 {
		<-a.c
		return
	}
	a.timer.Reset(limit)
	select {
	case <-a.c:
	case <-a.timer.C:
	}
}

func (a *Alarm) poll(readable, writable []int, limit time.Duration) {
	a.mu.Lock()
	if a.bell == nil {
		a.bell = newBell()
	}
	bell := a.bell
	a.mu.Unlock()
	a.fds = a.fds[:0]
	if bell != nil {
		a.fds = append(a.fds, unix.PollFd{Fd: int32(bell.fd()), Events: unix.POLLIN})
	} else if limit <= 0 || limit > deafSleep {
		limit = deafSleep
	}
	for _, fd := range readable {
		a.fds = append(a.fds, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
	}
	for _, fd := range writable {
		a.fds = append(a.fds, unix.PollFd{Fd: int32(fd), Events: unix.POLLOUT})
	}
	if !a.state.CompareAndSwap(awake, onDescriptors) {
		return
	}
	if limit > 0 {
		a.limit = unix.NsecToTimespec(int64(limit))
		block(a.fds, &a.limit)
	} else {
		block(a.fds, nil)
	}
	if bell != nil && a.fds[0].Revents != 0 {
		bell.silence()
	}
}

// Close frees the alarm's descriptor. Nobody sleeps on it any more.
func (a *Alarm) Close() {
	a.timer.Stop()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.bell != nil {
		a.bell.close()
		a.bell = nil
	}
}

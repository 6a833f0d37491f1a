package proto

import "github.com/golci/golci/internal/await"

// Where ranks share cores, a collective takes as long as the turns that its
// ranks need on them, and each turn starts with cold caches. These waits go
// before the ordinary one, and try to end in one short turn.
const (
	// crowdTurns is how many turns they take at most.
	crowdTurns = 3
	// musterPolls lasts two or three turns of another core.
	musterPolls = 24
)

// cede lets others run if they have lately wanted to, and reports whether it did.
func cede() bool {
	var backoff await.Backoff
	return await.Crowded() && backoff.Pause(false)
}

// byTurns looks for a message once in each turn. A reply to what has just been
// sent cannot be there before the next. It unlocks if it has received it.
func (c *Channel) byTurns(src int, tag uint64, buf []byte, reply bool) bool {
	d := c.Device
	for turn := 0; turn < crowdTurns && d.unexpected.Empty(); turn++ {
		if turn > 0 || reply {
			d.leave()
			ceded := cede()
			if d.lock(); !ceded || tag >= c.revoked {
				break
			}
		}
		if c.snatch(src, tag, buf, &d.caught, false) {
			return true
		}
	}
	return false
}

// Muster waits a little for messages from many ranks, of which missing counts
// those yet to come. After one turn the ranks on this core have had theirs, so it
// polls for as long as others arrive: to yield again would cost a whole round.
func (c *Channel) Muster(missing func() int) {
	d := c.Device
	for turn := 0; turn < crowdTurns && missing() > 0 && cede(); turn++ {
		for left, polls := 0, 0; polls < musterPolls; polls++ {
			d.lock()
			d.pollForCaller()
			d.leave()
			if n := missing(); n == 0 {
				return
			} else if n != left {
				left, polls = n, 0
			}
		}
	}
}

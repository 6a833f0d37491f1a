package main

import "time"

// A crew runs the lanes of a trial. Its goroutines last as long as the trial,
// so that no sample pays for starting them or growing their stacks.
type crew struct {
	lanes []func() error
	// times, unless it is empty, gets the length of each round, lane by lane.
	times  []time.Duration
	starts []chan int
	done   chan error
}

func newCrew(lanes []func() error) *crew {
	c := &crew{lanes: lanes}
	if len(lanes) == 1 {
		return c
	}
	c.done = make(chan error, len(lanes))
	for lane := range lanes {
		start := make(chan int, 1)
		c.starts = append(c.starts, start)
		go func() {
			for rounds := range start {
				c.done <- c.runLane(lane, rounds)
			}
		}()
	}
	return c
}

// run runs rounds of every lane. It returns at the first error, which may
// leave other lanes waiting.
func (c *crew) run(rounds int) error {
	if len(c.lanes) == 1 {
		return c.runLane(0, rounds)
	}
	for _, start := range c.starts {
		start <- rounds
	}
	for range c.starts {
		if err := <-c.done; err != nil {
			return err
		}
	}
	return nil
}

func (c *crew) runLane(lane, rounds int) error {
	round := c.lanes[lane]
	if len(c.times) == 0 {
		for range rounds {
			if err := round(); err != nil {
				return err
			}
		}
		return nil
	}
	start, last := time.Now(), time.Duration(0)
	for i := range rounds {
		if err := round(); err != nil {
			return err
		}
		now := time.Since(start)
		c.times[lane*rounds+i], last = now-last, now
	}
	return nil
}

func (c *crew) stop() {
	for _, start := range c.starts {
		close(start)
	}
}

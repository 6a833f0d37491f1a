//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"slices"
	"time"
)

const (
	// maxBatch is the most sizes in one launch. An MPI takes as long to start
	// as to measure a size, but the longer a launch, the likelier a move.
	maxBatch = 4
	// maxRetries is how often a pass repeats a job whose distance changed.
	maxRetries = 2
	// hopeless is how many times slower than another a peer must be for one
	// sample of it to do.
	hopeless = 2
)

// A heat is the jobs of one task. They take turns at the same few sizes, so
// that they tend to meet the same distance.
type heat struct {
	rows  []row
	jobs  []job
	sizes []int
}

// plan returns the heats that rows need, with each point once.
func plan(rows []row, available func(contender string) bool) []*heat {
	var heats []*heat
	byTask := map[task]*heat{}
	for _, r := range rows {
		key := r.peers()[0].task
		h := byTask[key]
		if h == nil {
			h = new(heat)
			byTask[key], heats = h, append(heats, h)
		}
		h.rows = append(h.rows, r)
		if at, found := slices.BinarySearch(h.sizes, r.size); !found {
			h.sizes = slices.Insert(h.sizes, at, r.size)
		}
		for _, j := range append([]job{r.ours()}, r.peers()...) {
			if available(j.Contender) && !slices.Contains(h.jobs, j) {
				h.jobs = append(h.jobs, j)
			}
		}
	}
	return heats
}

// A session takes samples.
type session struct {
	runner  runner
	near    float64
	results io.Writer
	// enough, unless it is 0, is the most samples of a point at one distance.
	enough int

	samples []sample
	// reused is the peers' samples from earlier runs.
	reused []sample
	// floor is the latest, which is also the one before the next launch.
	floor float64
}

func (s *session) reuse(earlier []sample) {
	s.reused = slices.DeleteFunc(earlier, func(e sample) bool { return isOurs(e.Contender) })
	s.samples = slices.Clone(s.reused)
}

func (s *session) run(ctx context.Context, heats []*heat, passes int) (err error) {
	start := time.Now()
	for pass := range passes {
		for i, h := range heats {
			if s.floor, err = s.runner.floor(ctx); err != nil {
				return err
			}
			log.Printf("pass %d of %d, task %d of %d (%s), floor %.0f ns, %v so far",
				pass+1, passes, i+1, len(heats), h.rows[0].Workload, s.floor, time.Since(start).Round(time.Second))
			if err := s.runHeat(ctx, h, pass); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *session) runHeat(ctx context.Context, h *heat, pass int) error {
	for batch := range slices.Chunk(h.sizes, maxBatch) {
		for turn := range h.jobs {
			j := h.jobs[(turn+pass)%len(h.jobs)]
			sizes := slices.DeleteFunc(slices.Clone(batch), func(size int) bool {
				return !slices.ContainsFunc(h.rows, func(r row) bool { return r.size == size && s.needs(r, j) })
			})
			if err := s.sample(ctx, j, sizes, maxRetries); err != nil {
				return err
			}
		}
	}
	return nil
}

// needs reports whether r would gain from a sample of j at the present distance.
func (s *session) needs(r row, j job) bool {
	p := point{j, r.size}
	switch {
	case slices.ContainsFunc(s.samples, func(e sample) bool { return e.point() == p && e.Failure != "" }):
		return false
	case s.enough > 0 && len(s.here(s.samples, p)) >= s.enough:
		return false
	case j == r.ours():
		return true
	case !slices.Contains(r.peers(), j) || s.ns(s.reused, p) > 0:
		return false
	}
	ns := s.ns(s.samples, p)
	return !slices.ContainsFunc(r.peers(), func(rival job) bool {
		best := s.ns(s.samples, point{rival, r.size})
		return best > 0 && ns > hopeless*best
	})
}

// here returns p's samples at the present distance.
func (s *session) here(samples []sample, p point) (found []sample) {
	now := between(s.floor, s.floor, s.near)
	for _, e := range samples {
		if e.point() == p && e.Failure == "" && e.distance(s.near) == now {
			found = append(found, e)
		}
	}
	return found
}

// ns returns their median, or 0.
func (s *session) ns(samples []sample, p point) float64 {
	return median(s.here(samples, p), func(e sample) float64 { return e.Ns })
}

// sample launches j between two floors. If they disagree, it tries again in
// shorter launches.
func (s *session) sample(ctx context.Context, j job, sizes []int, retries int) (err error) {
	if len(sizes) == 0 {
		return nil
	}
	before := s.floor
	got, failure := s.runner.launch(ctx, j, sizes)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if s.floor, err = s.runner.floor(ctx); err != nil {
		return err
	}
	if failure != nil {
		log.Printf("%s failed at %s: %v", j.Contender, j.Workload, failure)
		// Those that it did not reach get their turn in the next pass. If it
		// failed only after the last, its results stand.
		if len(got) < len(sizes) {
			got = append(got, sample{job: j, Size: sizes[len(got)], Failure: failure.Error()})
		}
	}
	for _, e := range got {
		e.Before, e.After = before, s.floor
		s.samples = append(s.samples, e)
		if err := json.NewEncoder(s.results).Encode(e); err != nil {
			return err
		}
	}
	if failure != nil || retries == 0 || between(before, s.floor, s.near) != changed {
		return nil
	}
	half := (len(sizes) + 1) / 2
	if err := s.sample(ctx, j, sizes[:half], retries-1); err != nil {
		return err
	}
	return s.sample(ctx, j, sizes[half:], retries-1)
}

// ourFailures returns an error if this library failed. A peer's failure is
// only reported.
func (s *session) ourFailures() (err error) {
	for _, e := range s.samples {
		if e.Failure != "" && isOurs(e.Contender) {
			err = errors.Join(err, fmt.Errorf("%s failed at %s", e.Contender, e.Workload))
		}
	}
	return err
}

//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A point is a job at one size.
type point struct {
	job
	size int
}

// A sample is one line of the results file: a time, or a failure.
type sample struct {
	job
	Size int `json:"size"`
	// Version is that of the MPI, or the digest of lcibench.
	Version string  `json:"version,omitempty"`
	Ns      float64 `json:"ns,omitempty"`
	P99     float64 `json:"p99_ns,omitempty"`
	Allocs  float64 `json:"allocs,omitempty"`
	// Before and After are the floors around the launch.
	Before  float64 `json:"floor_before"`
	After   float64 `json:"floor_after"`
	Failure string  `json:"failure,omitempty"`
}

func (s sample) point() point { return point{s.job, s.Size} }

// A distance is how far apart the two CPUs were.
type distance string

const (
	near    distance = "near"
	far     distance = "far"
	changed distance = ""
)

// drift is the factor by which two floors may differ and still agree.
const drift = 1.5

// between returns the distance that two floors agree on. Those below limit
// are near.
func between(before, after, limit float64) distance {
	low, high := min(before, after), max(before, after)
	switch {
	case high > drift*low:
		return changed
	case high < limit:
		return near
	case low >= limit:
		return far
	}
	return changed
}

func (s sample) distance(limit float64) distance { return between(s.Before, s.After, limit) }

func loadSamples(path string) ([]sample, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var samples []sample
	for line := range strings.Lines(string(data)) {
		var s sample
		if err := json.Unmarshal([]byte(line), &s); err != nil {
			return nil, fmt.Errorf("%s:%d: not a sample: %w", path, len(samples)+1, err)
		}
		samples = append(samples, s)
	}
	return samples, nil
}

func appendTo(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
}

// median returns that of one field of samples, or 0 if there are none.
func median(samples []sample, field func(sample) float64) float64 {
	if len(samples) == 0 {
		return 0
	}
	var values []float64
	for _, s := range samples {
		values = append(values, field(s))
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

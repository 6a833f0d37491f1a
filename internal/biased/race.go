//go:build race

package biased

// alwaysSeat lets the race detector see seats, whatever they cost.
const alwaysSeat = true

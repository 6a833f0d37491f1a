//go:build !race

package biased

const alwaysSeat = false

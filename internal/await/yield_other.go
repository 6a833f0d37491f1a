//go:build !linux

package await

func yieldThread() {}

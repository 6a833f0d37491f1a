//go:build unix

// Package dltest checks what loading a C library has done to the process.
package dltest

import (
	"bytes"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"testing"
	"time"
)

// CheckSignals fails the test, or ends the process, unless a nil dereference
// can be recovered and signal.Notify sees SIGINT and SIGTERM.
func CheckSignals(t testing.TB) {
	t.Helper()
	if _, ok := fault(nil).(runtime.Error); !ok {
		t.Error("a nil dereference was not recovered")
	}
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		got := make(chan os.Signal, 1)
		signal.Notify(got, sig)
		if err := syscall.Kill(os.Getpid(), sig); err != nil {
			t.Error(err)
		}
		select {
		case <-got:
		case <-time.After(30 * time.Second):
			t.Errorf("signal.Notify missed %v", sig)
		}
		signal.Stop(got)
	}
}

//go:noinline
func fault(p *int) (recovered any) {
	defer func() { recovered = recover() }()
	return *p
}

// Loaded reports whether a file whose path contains name is mapped into this
// process. It needs Linux.
func Loaded(t testing.TB, name string) bool {
	t.Helper()
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		t.Fatal(err)
	}
	return bytes.Contains(maps, []byte(name))
}

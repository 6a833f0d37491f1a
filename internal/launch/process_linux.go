package launch

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// selfPath works even if the executable has been replaced or removed.
func selfPath() string { return "/proc/self/exe" }

func rankAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// adoptOrphans makes this process the parent of any descendant that loses its
// own.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// killOrphans kills this process's children. Theirs then become its own.
func killOrphans() {
	self := os.Getpid()
	killWhere(func(parent, _ int) bool { return parent == self })
}

// killGroups has nothing to add to killOrphans.
func killGroups([]int) {}

// killSession kills what is left of the job of a keeper that was killed, and
// has not been reaped.
func killSession(keeper int) {
	for start := time.Now(); time.Since(start) < grace; time.Sleep(time.Millisecond) {
		if !killWhere(func(_, session int) bool { return session == keeper }) {
			return
		}
	}
}

// killWhere kills the living processes that match, and reports whether there
// was one.
func killWhere(match func(parent, session int) bool) (found bool) {
	// The numbers in another PID namespace's /proc would name the wrong ones.
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return false
	}
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + e.Name() + "/stat")
		var state string
		var parent, group, session int
		_, err = fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent, &group, &session)
		if err == nil && match(parent, session) && syscall.Kill(pid, syscall.SIGKILL) == nil && state != "Z" {
			found = true
		}
	}
	return found
}

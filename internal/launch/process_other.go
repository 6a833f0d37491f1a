//go:build !linux

package launch

import (
	"errors"
	"syscall"
)

// Here a process cannot adopt its descendants, so it finds them by their
// process groups alone.

func selfPath() string { return Self(1).Command[0] }

func rankAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func adoptOrphans()   {}
func killOrphans()    {}
func killSession(int) {}

func killGroups(groups []int) {
	for _, group := range groups {
		// If the leader's number is in use again, the group is not the job's.
		if errors.Is(syscall.Kill(group, 0), syscall.ESRCH) {
			_ = syscall.Kill(-group, syscall.SIGKILL)
		}
	}
}

type binder struct{}

func newBinder() (*binder, error) { return nil, errors.New("only Linux can do that") }
func (*binder) bind(int) error    { return errors.ErrUnsupported }
func (*binder) unbind()           {}

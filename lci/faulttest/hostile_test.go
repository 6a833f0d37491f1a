//go:build linux

package faulttest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/golci/golci/internal/launch"
	"github.com/golci/golci/lci"
)

// seedVar makes the test binary a program that runs the workload with that seed.
const seedVar = "FAULTTEST_SEED"

func TestMain(m *testing.M) {
	seed, err := strconv.Atoi(os.Getenv(seedVar))
	if err != nil {
		os.Exit(m.Run())
	}
	rt, err := lci.Open(context.Background())
	if err == nil {
		if err = workload(context.Background(), rt, seed); err == nil {
			err = rt.Close()
		}
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// runProgram runs the workload on four ranks, each started as "$0" by a shell
// script. It returns what they wrote.
func runProgram(t *testing.T, servers string, seed int, script string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), jobLimit)
	defer cancel()
	var output bytes.Buffer
	err := launch.Run(ctx, launch.Job{
		Ranks: 4, Command: []string{"sh", "-ec", script, launch.Self(1).Command[0]},
		Env:    []string{fmt.Sprint(seedVar, "=", seed), "LCI_SERVERS=" + servers, "GORACE=atexit_sleep_ms=0"},
		Stdout: &output, Stderr: &output, Label: true,
	})
	require.NoError(t, ctx.Err(), "the job hung: %s", &output)
	return output.String(), err
}

func requireProgramPasses(t *testing.T, script string) {
	onEachServer(t, func(t *testing.T, servers string) {
		output, err := runProgram(t, servers, 0, script)
		require.NoError(t, err, output)
	})
}

func TestJobsSideBySide(t *testing.T) {
	onEachServer(t, func(t *testing.T, servers string) {
		var wg sync.WaitGroup
		for seed := range 2 {
			wg.Go(func() {
				t.Run(fmt.Sprint("job", seed), func(t *testing.T) {
					output, err := runProgram(t, servers, 100*seed, `exec "$0"`)
					require.NoError(t, err, output)
				})
			})
		}
		wg.Wait()
	})
}

// Each limit runs out at another step, until one is enough.
func TestFewDescriptors(t *testing.T) {
	onEachServer(t, func(t *testing.T, servers string) {
		const least = 10
		for limit := least; ; limit++ {
			require.Less(t, limit, 200)
			output, err := runProgram(t, servers, 0, fmt.Sprintf(`ulimit -n %d; exec "$0"`, limit))
			if err == nil {
				t.Logf("%d descriptors are enough", limit)
				require.Greater(t, limit, least)
				return
			}
			require.Contains(t, output, "ulimit -n", "with a limit of %d", limit)
			require.NotContains(t, output, "goroutine ", "with a limit of %d", limit)
		}
	})
}

func TestNoLockedMemory(t *testing.T) {
	onEachServer(t, func(t *testing.T, servers string) {
		output, err := runProgram(t, servers, 0, `ulimit -l 0; exec "$0"`)
		if servers == "shm" || servers == "tcp" {
			require.NoError(t, err, output)
		} else if err != nil {
			require.Contains(t, output, "ulimit -l")
		}
	})
}

// denyAttach makes cross-memory attach fail in all threads of this process, as a
// container's seccomp profile does.
func denyAttach(t testing.TB) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_PROCESS_VM_READV, Jt: 1},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_PROCESS_VM_WRITEV, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	require.NoError(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	require.Zero(t, errno)
	require.Zero(t, thread)
	_, err := unix.ProcessVMReadv(os.Getpid(), nil, nil, 0)
	require.ErrorIs(t, err, unix.EPERM)
}

// Rank 2 keeps the right, so that there are pairs with none, and pairs with one.
func TestAttachDenied(t *testing.T) {
	t.Run("from the start", func(t *testing.T) {
		prepare := func(rank int) {
			if rank < 2 {
				denyAttach(t)
			}
		}
		job{ranks: 3, prepare: prepare}.run(t, func(t testing.TB, rt *lci.Runtime) {
			require.NoError(t, workload(t.Context(), rt, 0))
		})
	})
	t.Run("from midway", func(t *testing.T) {
		job{ranks: 3}.run(t, func(t testing.TB, rt *lci.Runtime) {
			require.NoError(t, workload(t.Context(), rt, 0))
			during := make(chan error)
			go func() { during <- workload(t.Context(), rt, 10) }()
			if rt.Rank() < 2 {
				denyAttach(t)
			}
			require.NoError(t, errors.Join(<-during, workload(t.Context(), rt, 20)))
		})
	})
}

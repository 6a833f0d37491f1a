package launch

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// A binder sets the calling thread's affinity, for a child to inherit.
type binder struct {
	allowed unix.CPUSet
	order   []int
}

func newBinder() (*binder, error) {
	b := new(binder)
	if err := unix.SchedGetaffinity(0, &b.allowed); err != nil {
		return nil, err
	}
	for cpu := 0; len(b.order) < b.allowed.Count(); cpu++ {
		if b.allowed.IsSet(cpu) {
			b.order = append(b.order, cpu)
		}
	}
	spread(b.order, func(cpu int) string {
		siblings, _ := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu))
		return string(siblings)
	})
	return b, nil
}

// spread puts one processor of every core before the second of any.
func spread(cpus []int, coreOf func(cpu int) string) {
	seen, thread := map[string]int{}, map[int]int{}
	for _, cpu := range cpus {
		core := coreOf(cpu)
		thread[cpu] = seen[core]
		seen[core]++
	}
	slices.SortStableFunc(cpus, func(a, b int) int { return cmp.Compare(thread[a], thread[b]) })
}

func (b *binder) bind(rank int) error {
	var one unix.CPUSet
	one.Set(b.order[rank%len(b.order)])
	return unix.SchedSetaffinity(0, &one)
}

func (b *binder) unbind() { _ = unix.SchedSetaffinity(0, &b.allowed) }

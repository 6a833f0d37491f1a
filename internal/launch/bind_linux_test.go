package launch

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSpreadUsesEveryCoreFirst(t *testing.T) {
	cpus := []int{0, 1, 2, 3, 5, 6, 7}
	spread(cpus, func(cpu int) string { return fmt.Sprint(cpu / 2) })
	assert.Equal(t, []int{0, 2, 5, 6, 1, 3, 7}, cpus)
}

func TestBind(t *testing.T) {
	b, err := newBinder()
	require.NoError(t, err)
	out, err := shell(t, Job{Ranks: 3, Bind: true, Label: true}, "grep Cpus_allowed_list /proc/self/status")
	require.NoError(t, err)
	for rank := range 3 {
		assert.Contains(t, out, fmt.Sprintf("[%d] Cpus_allowed_list:\t%d\n", rank, b.order[rank%len(b.order)]))
	}
}

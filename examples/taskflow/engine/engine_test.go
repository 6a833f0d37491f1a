package engine_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/golci/golci/examples/internal/exampletest"
	"github.com/golci/golci/examples/taskflow/engine"
	"github.com/golci/golci/lci"
	"github.com/golci/golci/lci/lcitest"
)

func start(t testing.TB, rt *lci.Runtime) *engine.Engine {
	e, err := engine.New(t.Context(), rt)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, e.Close()) })
	return e
}

func TestMessagesWaitForTheirCallback(t *testing.T) {
	const count = 3000
	exampletest.Run(t, 3, func(t testing.TB, rt *lci.Runtime) {
		e := start(t, rt)
		msg := make([]int, 50)
		for i := range count * e.Size() {
			msg[0] = i / e.Size() // msg is free again
			require.NoError(t, e.Send(i%e.Size(), 7, lci.Bytes(msg)))
		}
		require.NoError(t, e.Sync(t.Context()))

		next, total := make([]int, e.Size()), 0
		e.Register(7, func(src int, msg []byte) error {
			got, err := lci.Slice[int](msg)
			require.Equal(t, next[src], got[0])
			next[src]++
			total++
			return err
		})
		for total < count*e.Size() && t.Context().Err() == nil {
			_, err := e.Progress()
			require.NoError(t, err)
		}
		require.NoError(t, e.Sync(t.Context()))
	})
}

// Each rank, from callbacks alone, gets the first half of its neighbour's
// memory and puts it in the second.
func TestGetThenPut(t *testing.T) {
	const tagHandle, tagGot, tagPut = 0, 1, 2
	exampletest.Run(t, 3, func(t testing.TB, rt *lci.Runtime) {
		e := start(t, rt)
		for _, half := range []int{1, 5000, 3 << 20} {
			want := bytes.Repeat([]byte{byte(e.Rank() + 1)}, half)
			memory := append(bytes.Clone(want), make([]byte, half)...)
			region, err := e.Expose(memory)
			require.NoError(t, err)
			handle, reader, left := region.Handle(), (e.Rank()+1)%e.Size(), 3

			e.Register(tagHandle, func(_ int, msg []byte) error {
				remote, local := lci.Handle(msg), make([]byte, half)
				return e.Get(engine.Transfer{Local: local, Remote: remote, Tag: tagGot, Note: []byte("got"), Done: func() error {
					return e.Put(engine.Transfer{Local: local, Remote: remote, Offset: half, Tag: tagPut, Done: func() error {
						left--
						return nil
					}})
				}})
			})
			e.Register(tagGot, func(src int, note []byte) error {
				require.Equal(t, reader, src)
				require.Equal(t, "got", string(note))
				left--
				return nil
			})
			e.Register(tagPut, func(int, []byte) error {
				require.True(t, bytes.Equal(want, memory[half:]), "the callback came before the data")
				left--
				return nil
			})
			require.NoError(t, e.Send(reader, tagHandle, handle[:]))
			require.NoError(t, e.Wait(t.Context(), func() bool { return left == 0 }))
			e.Unregister(tagHandle)
			require.NoError(t, region.Deregister(t.Context()))
			require.NoError(t, e.Sync(t.Context()))
		}
	})
}

func TestDeathEndsWait(t *testing.T) {
	exampletest.OnEachServer(t, func(t *testing.T) {
		lcitest.Options{Mode: lcitest.Processes, Dying: []int{1}}.Run(t, 2, func(t testing.TB, rt *lci.Runtime) {
			e := start(t, rt)
			if e.Rank() == 1 {
				e.Register(0, func(int, []byte) error {
					os.Exit(1)
					return nil
				})
			} else {
				require.NoError(t, e.Send(1, 0, nil))
			}
			var dead *lci.PeerError
			require.ErrorAs(t, e.Wait(t.Context(), func() bool { return false }), &dead)
			require.Equal(t, 1, dead.Rank)
		})
	})
}

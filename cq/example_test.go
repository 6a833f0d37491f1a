package cq_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
)

// A queue reports operations as they complete, each with the caller's value.
func ExampleQueue() {
	ctx := context.Background()
	rt, err := lci.Open(ctx)
	if err != nil {
		panic(err)
	}
	defer rt.Close()

	var queue cq.Queue
	for tag, name := range []string{"left", "right"} {
		if _, err := rt.PostRecv(lci.AnyRank, uint64(tag), make([]byte, 16), &queue, lci.WithValue(name)); err != nil {
			panic(err)
		}
	}
	for _, tag := range []uint64{1, 0} {
		if err := rt.Send(ctx, rt.Rank(), tag, []byte("edge")); err != nil {
			panic(err)
		}
		status, err := queue.Wait(ctx)
		if err = errors.Join(err, status.Err); err != nil {
			panic(err)
		}
		fmt.Printf("%v %s\n", status.Value, status.Data)
	}
	// Output:
	// right edge
	// left edge
}

// Posts signal a completion object, and so may the program's own work.
func ExampleSync() {
	round := cq.NewSync(2)
	round.Signal(cq.Status{Value: "first"})
	_, complete := round.Test(nil)
	fmt.Println(complete)

	go round.Signal(cq.Status{Value: "second"})
	statuses, err := round.Wait(context.Background(), nil)
	fmt.Println(statuses[0].Value, statuses[1].Value, err)
	// Output:
	// false
	// first second <nil>
}

func ExampleCounter() {
	var done cq.Counter
	go done.Signal(cq.Status{})
	go done.Signal(cq.Status{Err: errors.New("one failed")})
	fmt.Println(done.Wait(context.Background(), 2))
	// Output: one failed
}

func ExampleChan() {
	ctx := context.Background()
	c := cq.NewChan(1)
	for tag := range uint64(3) {
		c.Signal(cq.Status{Tag: tag}) // never blocks
	}
	for range 3 {
		select {
		case status := <-c.C:
			fmt.Print(status.Tag)
		case <-ctx.Done():
			return
		}
	}
	// Output: 012
}

func ExampleFunc() {
	ctx := context.Background()
	rt, err := lci.Open(ctx)
	if err != nil {
		panic(err)
	}
	defer rt.Close()

	lengths := make(chan int, 1)
	if _, err := rt.PostRecv(lci.AnyRank, 0, make([]byte, 16), cq.Func(func(s cq.Status) { lengths <- s.Len })); err != nil {
		panic(err)
	}
	if err := rt.Send(ctx, rt.Rank(), 0, []byte("hello")); err != nil {
		panic(err)
	}
	fmt.Println(<-lengths)
	// Output: 5
}

// A graph is built once. This one passes a number on, doubles it, and repeats.
func ExampleGraph() {
	ctx := context.Background()
	rt, err := lci.Open(ctx)
	if err != nil {
		panic(err)
	}
	defer rt.Close()

	out, in := []int{1}, []int{0}
	var g cq.Graph
	sent := g.Op(func(c cq.Completion) error {
		_, err := rt.PostSend(rt.Rank(), 0, lci.Bytes(out), c, lci.Queued(), lci.AlwaysSignal())
		return err
	})
	received := g.Op(func(c cq.Completion) error {
		_, err := rt.PostRecv(lci.AnyRank, 0, lci.Bytes(in), c)
		return err
	})
	g.Func(func() error {
		out[0] = 2 * in[0]
		return nil
	}, sent, received)

	for range 10 {
		if err := errors.Join(g.Start(nil), g.Wait(ctx)); err != nil {
			panic(err)
		}
	}
	fmt.Println(out[0])
	// Output: 1024
}

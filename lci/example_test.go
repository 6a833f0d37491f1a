package lci_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci"
)

// Each rank passes a message to the next. Started alone, as in all these
// examples, a process is rank 0 of 1 and its own neighbour.
func Example() {
	ctx := context.Background()
	rt, err := lci.Open(ctx)
	if err != nil {
		panic(err)
	}
	defer rt.Close()

	const tag = 7
	buf := make([]byte, 64)
	var received cq.Queue
	if _, err := rt.PostRecv(lci.AnyRank, tag, buf, &received); err != nil {
		panic(err)
	}
	if err := rt.Send(ctx, (rt.Rank()+1)%rt.Size(), tag, []byte("hello")); err != nil {
		panic(err)
	}
	status, err := received.Wait(ctx)
	if err = errors.Join(err, status.Err); err != nil {
		panic(err)
	}
	fmt.Printf("%s from rank %d\n", status.Data, status.Rank)
	// Output: hello from rank 0
}

func ExampleConfig_Open() {
	_, err := lci.Config{Budget: 1000}.Open(context.Background())
	fmt.Println(err)
	// Output: lci: settings: Budget (LCI_BUDGET) is 1000 B, but must be at least 64 KiB
}

// With Grow, a receive takes a message whose size it does not know.
func ExampleTeam_Recv() {
	ctx := context.Background()
	rt, err := lci.Open(ctx)
	if err != nil {
		panic(err)
	}
	defer rt.Close()

	sent := make(chan error)
	go func() { sent <- rt.Send(ctx, rt.Rank(), 3, make([]byte, 1<<20)) }()
	status, err := rt.Recv(ctx, lci.AnyRank, lci.AnyTag, nil, lci.Grow())
	fmt.Println(status.Tag, len(status.Data), err, <-sent)
	// Output: 3 1048576 <nil> <nil>
}

// A post that is given no option has three results.
func ExampleTeam_PostSend() {
	ctx := context.Background()
	rt, err := lci.Open(ctx)
	if err != nil {
		panic(err)
	}
	defer rt.Close()

	var done cq.Counter
	buf, signals := make([]byte, 4), uint64(1)
	if _, err := rt.PostRecv(lci.AnyRank, 0, buf, &done); err != nil {
		panic(err)
	}
	for result := lci.Retry; result == lci.Retry; {
		if result, err = rt.PostSend(rt.Rank(), 0, []byte("ping"), &done); err != nil {
			panic(err)
		}
		if result == lci.Posted { // Done brings no signal
			signals++
		}
	}
	if err := done.Wait(ctx, signals); err != nil {
		panic(err)
	}
	fmt.Printf("%s\n", buf)
	// Output: ping
}

// A packet is filled in place, and its handler borrows the bytes.
func ExampleTeam_PutB() {
	ctx := context.Background()
	rt, err := lci.Open(ctx)
	if err != nil {
		panic(err)
	}
	defer rt.Close()

	const tag = 1
	texts := make(chan string, 1)
	rt.HandleFunc(tag, func(m lci.Message) { texts <- string(m.Data) })

	packet, err := rt.Packet(5)
	if err != nil {
		panic(err)
	}
	copy(packet.Bytes(), "hello")
	if _, err := rt.PutB(rt.Rank(), tag, packet, nil, lci.Queued()); err != nil {
		panic(err)
	}
	fmt.Println(<-texts)
	// Output: hello
}

// The target allocates for the message, which waits until its tag leads somewhere.
func ExampleTeam_PutMD() {
	ctx := context.Background()
	rt, err := lci.Open(ctx)
	if err != nil {
		panic(err)
	}
	defer rt.Close()

	const tag = 1
	if _, err := rt.PutMD(rt.Rank(), tag, lci.Bytes([]float64{1.5, 2.5}), nil, lci.Queued()); err != nil {
		panic(err)
	}
	var inbox cq.Queue
	rt.HandleQueue(tag, &inbox)
	message, err := inbox.Wait(ctx)
	if err != nil {
		panic(err)
	}
	fmt.Println(lci.Slice[float64](message.Data))
	// Output: [1.5 2.5] <nil>
}

// A notification tells the target that the data has arrived.
func ExampleTeam_Put() {
	ctx := context.Background()
	rt, err := lci.Open(ctx)
	if err != nil {
		panic(err)
	}
	defer rt.Close()

	const tag = 1
	memory, arrived := []byte("........"), make(chan string, 1)
	rt.HandleFunc(tag, func(m lci.Message) { arrived <- fmt.Sprintf("%s: %s", m.Data, memory) })
	region, err := rt.Register(memory)
	if err != nil {
		panic(err)
	}
	handle := region.Handle() // for the target to send to other ranks

	if _, err := rt.Put(handle, 2, []byte("tile"), nil, lci.Notify(tag, []byte("step 1")), lci.Blocking(ctx)); err != nil {
		panic(err)
	}
	fmt.Println(<-arrived)
	// Output: step 1: ..tile..
}

func ExampleTeam_Get() {
	ctx := context.Background()
	rt, err := lci.Open(ctx)
	if err != nil {
		panic(err)
	}
	defer rt.Close()

	region, err := rt.RegisterReadOnly([]byte("one two three"))
	if err != nil {
		panic(err)
	}
	handle, buf := region.Handle(), make([]byte, 3)
	_, err = rt.Get(handle, 4, buf, nil, lci.Blocking(ctx))
	fmt.Println(string(buf), err)

	if err := region.Deregister(ctx); err != nil {
		panic(err)
	}
	_, err = rt.Get(handle, 4, buf, nil, lci.Blocking(ctx))
	fmt.Println(errors.Is(err, lci.ErrBadHandle))
	// Output:
	// two <nil>
	// true
}

// All ranks draw tickets from a counter on rank 0.
func ExampleTeam_FetchAdd() {
	ctx := context.Background()
	rt, err := lci.Open(ctx)
	if err != nil {
		panic(err)
	}
	defer rt.Close()

	counter, err := rt.Register(lci.Bytes([]uint64{100}))
	if err != nil {
		panic(err)
	}
	handle := counter.Handle()
	if err := rt.Do(ctx, lci.Broadcast(handle[:], 0)); err != nil {
		panic(err)
	}
	for range 2 {
		var ticket uint64
		if _, err := rt.FetchAdd(handle, 0, 1, &ticket, nil, lci.Blocking(ctx)); err != nil {
			panic(err)
		}
		fmt.Println(ticket)
	}
	if err := rt.Barrier(ctx); err != nil {
		panic(err)
	}
	// Output:
	// 100
	// 101
}

// The even and the odd ranks each add up their values.
func ExampleTeam_Split() {
	ctx := context.Background()
	rt, err := lci.Open(ctx)
	if err != nil {
		panic(err)
	}
	defer rt.Close()

	team, err := rt.Split(ctx, rt.Rank()%2, 0)
	if err != nil {
		panic(err)
	}
	sums := []float64{1, 0.5}
	if err := team.Do(ctx, lci.Allreduce(sums, sums, lci.Sum[float64]())); err != nil {
		panic(err)
	}
	fmt.Println(team.Size(), sums)
	// Output: 1 [1 0.5]
}

// A worker with a device of its own takes no lock, and makes its own progress.
func ExampleRuntime_NewExclusiveDevice() {
	ctx := context.Background()
	rt, err := lci.Open(ctx)
	if err != nil {
		panic(err)
	}
	defer rt.Close()

	dev, err := rt.NewExclusiveDevice()
	if err != nil {
		panic(err)
	}
	handled := 0
	dev.HandleFunc(0, func(lci.Message) { handled++ })
	for range 100 {
		if _, err := dev.PutMD(dev.Rank(), 0, []byte("task"), nil, lci.Queued()); err != nil {
			panic(err)
		}
	}
	if err := dev.ProgressUntil(ctx, func() bool { return handled == 100 }); err != nil {
		panic(err)
	}
	stats := dev.Stats()
	fmt.Println(stats.Received, "messages,", stats.ReceivedBytes, "bytes")
	// Output: 100 messages, 400 bytes
}

func ExampleRequest_Cancel() {
	rt, err := lci.Open(context.Background())
	if err != nil {
		panic(err)
	}
	defer rt.Close()

	var done cq.Counter
	request, err := rt.PostRecv(lci.AnyRank, 0, nil, &done)
	if err != nil {
		panic(err)
	}
	fmt.Println(request.Cancel(), done.Wait(context.Background(), 1))
	// Output: true context canceled
}

func ExampleBytes() {
	type particle struct{ X, Y float32 }
	b := lci.Bytes([]particle{{1, 2}, {3, 4}})
	particles, err := lci.Slice[particle](b)
	fmt.Println(len(b), particles, err)
	// Output: 16 [{1 2} {3 4}] <nil>
}

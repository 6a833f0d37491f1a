// Hello has every rank greet rank 0, which prints the greetings.
//
//	lcirun -n 4 hello
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/golci/golci/lci"
)

const tagGreeting = 1

func main() {
	ctx := context.Background()
	rt, err := lci.Open(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if err := greet(ctx, rt); err != nil {
		log.Fatal(err)
	}
	if err := rt.Close(); err != nil {
		log.Fatal(err)
	}
}

func greet(ctx context.Context, rt *lci.Runtime) error {
	greeting := fmt.Sprintf("hello from rank %d of %d", rt.Rank(), rt.Size())
	if rt.Rank() != 0 {
		return rt.Send(ctx, 0, tagGreeting, []byte(greeting))
	}
	fmt.Println(greeting)
	buf := make([]byte, 64)
	for src := 1; src < rt.Size(); src++ {
		status, err := rt.Recv(ctx, src, tagGreeting, buf)
		if err != nil {
			return err
		}
		fmt.Printf("%s\n", status.Data)
	}
	return nil
}

// Package bootstrap finds the job that this process belongs to, and passes a
// few small values between its ranks.
package bootstrap

import "context"

// A Job is one runtime's view of its launcher. Each Job has its own keys. Its
// methods are safe for concurrent use.
type Job interface {
	Rank() int
	Size() int
	// Launcher names the protocol in use, for people.
	Launcher() string
	// Put publishes this rank's value for a key, a short lower-case word that
	// it has not used before. Values are binary, up to MaxValue bytes.
	Put(ctx context.Context, key string, value []byte) error
	// Fence waits for all ranks to call it. Values put before it can be read
	// after it. Jobs that share a launcher share its barrier, so all ranks
	// must fence them in the same order.
	Fence(ctx context.Context) error
	// Get returns the value that rank put for key before an earlier Fence. It
	// works for as long as this Job is open, whatever has become of that rank,
	// unless that rank was the one that served the values.
	Get(ctx context.Context, rank int, key string) ([]byte, error)
	// Operations counts the requests that this Job has made to its launcher.
	Operations() int
	// Abort asks the launcher to end every rank with status. It may return.
	Abort(status int, reason string)
	Close() error
}

// MaxValue is the longest value of a key.
const MaxValue = 4096

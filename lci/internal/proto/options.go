package proto

import (
	"context"

	"github.com/golci/golci/cq"
	"github.com/golci/golci/lci/internal/match"
	"github.com/golci/golci/lci/internal/wire"
)

// The wildcards and limits that package lci documents.
const (
	AnyRank   = match.AnyRank
	AnyTag    = match.AnyTag
	MaxNotify = wire.MaxExtra
	MaxParts  = 1 << 16
)

// Result says what became of a post.
type Result = cq.Result

// The results of a post that did not fail.
const (
	Done   = cq.Done
	Posted = cq.Posted
	Retry  = cq.Retry
)

type flags uint8

const (
	queued flags = 1 << iota
	blocking
	alwaysSignal
	withValue
	grow
	notify
	// batched leaves the flush to the caller.
	batched
)

// An Option changes how an operation is posted.
type Option struct {
	flag  flags
	tag   uint64
	data  []byte
	value any // the caller's own, or the context of Blocking
}

// Queued is lci.Queued.
func Queued() Option { return Option{flag: queued} }

// Blocking is lci.Blocking.
func Blocking(ctx context.Context) Option { return Option{flag: blocking, value: ctx} }

// AlwaysSignal is lci.AlwaysSignal.
func AlwaysSignal() Option { return Option{flag: alwaysSignal} }

// WithValue is lci.WithValue.
func WithValue(v any) Option { return Option{flag: withValue, value: v} }

// Grow is lci.Grow.
func Grow() Option { return Option{flag: grow} }

// Notify is lci.Notify.
func Notify(tag uint64, data []byte) Option { return Option{flag: notify, tag: tag, data: data} }

// options are the options of one post.
type options []Option

func (opts options) flags() (f flags) {
	for i := range opts {
		f |= opts[i].flag
	}
	return f
}

// find returns the last option with flag, or the zero Option.
func (opts options) find(flag flags) *Option {
	for i := len(opts) - 1; i >= 0; i-- {
		if opts[i].flag == flag {
			return &opts[i]
		}
	}
	return &noOption
}

var noOption Option

func (opts options) value() any { return opts.find(withValue).value }

func (opts options) context() context.Context {
	ctx, _ := opts.find(blocking).value.(context.Context)
	return ctx
}

// check returns the flags of opts, or an error if one is not among allowed or
// the context of Blocking has ended.
func (opts options) check(allowed flags) (flags, error) {
	f := opts.flags()
	if f&^allowed != 0 {
		return 0, misplaced(f &^ allowed)
	}
	if f&blocking != 0 {
		ctx := opts.context()
		if ctx == nil {
			return 0, invalid("Blocking needs a context")
		}
		return f &^ alwaysSignal, ctx.Err()
	}
	return f, nil
}

// ValueOf returns the caller's value among the options of a posted collective,
// which is queued and signalled whether they say so or not.
func ValueOf(opts []Option) (any, error) {
	_, err := options(opts).check(queued | alwaysSignal | withValue)
	return options(opts).value(), err
}

func misplaced(f flags) error {
	names := [...]string{"Queued", "Blocking", "AlwaysSignal", "WithValue", "Grow", "Notify"}
	i := 0
	for f>>i&1 == 0 {
		i++
	}
	return invalid("the option %s does not apply to this operation", names[i])
}

package bootstrap

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>

// Slurm's library loads plug-ins, which expect to see its symbols.
static void pmi_export(char *path) { dlopen(path, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL); }

// The PMI-1 functions that are used here.
struct {
	int (*init)(int *);
	int (*finalize)(void);
	int (*abort)(int, const char *);
	int (*rank)(int *);
	int (*size)(int *);
	int (*name_max)(int *);
	int (*value_max)(int *);
	int (*name)(char *, int);
	int (*put)(const char *, const char *, const char *);
	int (*commit)(const char *);
	int (*barrier)(void);
	int (*get)(const char *, const char *, char *, int);
} lci_pmi;

static int pmi_ask(int (*f)(int *), int *answer) { return f(answer); }
static int pmi_barrier(void) { return lci_pmi.barrier(); }
static int pmi_finalize(void) { return lci_pmi.finalize(); }
static int pmi_name(char *name, int length) { return lci_pmi.name(name, length); }
static int pmi_commit(char *name) { return lci_pmi.commit(name); }
static int pmi_put(char *name, char *key, char *value) { return lci_pmi.put(name, key, value); }
static int pmi_get(char *name, char *key, char *value, int length) { return lci_pmi.get(name, key, value, length); }
static void pmi_abort(int status, char *reason) { lci_pmi.abort(status, reason); }
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/golci/golci/internal/dl"
)

// loadLibrary reports whether the library is Slurm's.
var loadLibrary = sync.OnceValues(func() (slurm bool, _ error) {
	lib, err := dl.Open(os.Getenv("PMI_LIBRARY"))
	if err != nil {
		return false, err
	}
	_, err = lib.Symbol("slurm_conf")
	t := &C.lci_pmi
	return err == nil, lib.Bind(dl.Funcs{
		"PMI_Init": &t.init, "PMI_Finalize": &t.finalize, "PMI_Abort": &t.abort,
		"PMI_Get_rank": &t.rank, "PMI_Get_size": &t.size, "PMI_Barrier": &t.barrier,
		"PMI_KVS_Get_name_length_max": &t.name_max, "PMI_KVS_Get_value_length_max": &t.value_max,
		"PMI_KVS_Get_my_name": &t.name, "PMI_KVS_Put": &t.put, "PMI_KVS_Commit": &t.commit, "PMI_KVS_Get": &t.get,
	})
})

// A library is the client in a PMI-1 library. Those need not be safe for
// concurrent use, so here a look-up does wait for a barrier.
type library struct {
	mu    sync.Mutex
	space []C.char
	value []C.char
}

func connectLibrary() (*link, error) {
	t := &C.lci_pmi
	var spawned, rank, size, nameMax, valueMax, rc C.int
	C.pmi_export(cString(os.Getenv("PMI_LIBRARY")))
	dl.KeepSignals(func() { rc = C.pmi_ask(t.init, &spawned) })
	if err := libraryError("PMI_Init", rc); err != nil {
		return nil, err
	}
	if err := errors.Join(
		libraryError("PMI_Get_rank", C.pmi_ask(t.rank, &rank)),
		libraryError("PMI_Get_size", C.pmi_ask(t.size, &size)),
		libraryError("PMI_KVS_Get_name_length_max", C.pmi_ask(t.name_max, &nameMax)),
		libraryError("PMI_KVS_Get_value_length_max", C.pmi_ask(t.value_max, &valueMax)),
	); err != nil {
		return nil, err
	}
	// A library that finds no launcher of its own makes a job of one.
	if _, err := probeAlone(Options{}); err != nil && size == 1 {
		return nil, fmt.Errorf("PMI_LIBRARY does not belong to this launcher: %w", err)
	}
	piece, err := pieceFor(int(valueMax))
	if err != nil {
		return nil, err
	}
	l := &library{space: make([]C.char, max(nameMax, 0)+1), value: make([]C.char, valueMax+1)}
	if err := libraryError("PMI_KVS_Get_my_name", C.pmi_name(&l.space[0], nameMax)); err != nil {
		return nil, err
	}
	return &link{client: l, rank: int(rank), size: int(size), piece: piece, requests: 6}, nil
}

func libraryError(call string, rc C.int) error {
	if rc == 0 {
		return nil
	}
	return fmt.Errorf("%s failed with code %d", call, rc)
}

// call makes one call at a time. Whenever Slurm's library sends, it leaves a
// handler for SIGPIPE that would crash a Go program.
func (l *library) call(name string, f func() C.int) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	dl.KeepSignals(func() { err = libraryError(name, f()) })
	return err
}

func (l *library) put(key, value string) error {
	return l.call("PMI_KVS_Put", func() C.int { return C.pmi_put(&l.space[0], cString(key), cString(value)) })
}

func (l *library) barrier() error {
	if err := l.call("PMI_KVS_Commit", func() C.int { return C.pmi_commit(&l.space[0]) }); err != nil {
		return err
	}
	return l.call("PMI_Barrier", func() C.int { return C.pmi_barrier() })
}

func (l *library) get(_ int, key string) (value string, err error) {
	err = l.call("PMI_KVS_Get", func() C.int {
		rc := C.pmi_get(&l.space[0], cString(key), &l.value[0], C.int(len(l.value)-1))
		value = C.GoString(&l.value[0])
		return rc
	})
	return value, err
}

func (*library) absent() string { return "" }

// abort takes no lock: a barrier may hold it for ever.
func (*library) abort(status int, reason string) { C.pmi_abort(C.int(status), cString(reason)) }

func (l *library) finalize() error {
	return l.call("PMI_Finalize", func() C.int { return C.pmi_finalize() })
}

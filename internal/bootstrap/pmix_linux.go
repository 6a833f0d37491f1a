package bootstrap

/*
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// The part of the PMIx standard's ABI that is used here. No call passes more
// than one value or info, so only their leading fields have to match.
enum { TYPE_BOOL = 1, TYPE_STRING = 3, TYPE_UINT32 = 14, SCOPE_GLOBAL = 3, NOT_FOUND = -46, WRONG_TYPE = -18 };
#define RANK_WILDCARD (UINT32_MAX - 1)
typedef struct { char nspace[256]; uint32_t rank; } proc_t;
typedef struct { uint16_t type; union { bool flag; char *string; uint32_t uint32; char room[64]; } data; } value_t;
typedef struct { char key[512]; uint32_t flags; value_t value; } info_t;

struct {
	int (*init)(proc_t *, info_t *, size_t);
	int (*finalize)(const info_t *, size_t);
	int (*abort)(int, const char *, proc_t *, size_t);
	int (*put)(uint8_t, const char *, value_t *);
	int (*commit)(void);
	int (*fence)(const proc_t *, size_t, const info_t *, size_t);
	int (*get)(const proc_t *, const char *, const info_t *, size_t, value_t **);
	const char *(*describe)(int);
} lci_pmix;

static proc_t self;

static proc_t peer(uint32_t rank) {
	proc_t p = self;
	p.rank = rank;
	return p;
}

static int pmix_start(uint32_t *rank, uint32_t *size) {
	int rc = lci_pmix.init(&self, NULL, 0);
	if (rc) return rc;
	proc_t all = peer(RANK_WILDCARD);
	value_t *v;
	if ((rc = lci_pmix.get(&all, "pmix.job.size", NULL, 0, &v))) return rc;
	*rank = self.rank;
	*size = v->data.uint32;
	rc = v->type == TYPE_UINT32 ? 0 : WRONG_TYPE;
	free(v);
	return rc;
}

static int pmix_put(const char *key, char *text) {
	value_t v = {TYPE_STRING, {.string = text}};
	return lci_pmix.put(SCOPE_GLOBAL, key, &v);
}

// The hosts' daemons collect the values, which then outlive their ranks' hosts.
static int pmix_fence(void) {
	info_t collect = {"pmix.collect", 0, {TYPE_BOOL, {.flag = true}}};
	proc_t all = peer(RANK_WILDCARD);
	int rc = lci_pmix.commit();
	return rc ? rc : lci_pmix.fence(&all, 1, &collect, 1);
}

// The caller frees *text. Without "immediate", a missing key is waited for.
static int pmix_get(uint32_t rank, const char *key, char **text) {
	info_t immediate = {"pmix.immediate", 0, {TYPE_BOOL, {.flag = true}}};
	proc_t from = peer(rank);
	value_t *v;
	int rc = lci_pmix.get(&from, key, &immediate, 1, &v);
	if (rc) return rc;
	if (v->type == TYPE_STRING) *text = v->data.string; else rc = WRONG_TYPE;
	free(v);
	return rc;
}

// The caller frees *text, which has the ranks of this host between commas.
static int pmix_local_peers(char **text) { return pmix_get(RANK_WILDCARD, "pmix.lpeers", text); }

static uint32_t pmix_rank(void) { return self.rank; }
static int pmix_commit(void) { return lci_pmix.commit(); }
static void pmix_abort(int status, const char *reason) { lci_pmix.abort(status, reason, NULL, 0); }
static int pmix_finalize(void) { return lci_pmix.finalize(NULL, 0); }
static const char *pmix_describe(int rc) { return lci_pmix.describe(rc); }
*/
import "C"

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"github.com/golci/golci/internal/dl"
)

var loadPMIx = sync.OnceValue(func() error {
	lib, err := dl.Open("libpmix.so.2", "libpmix.so")
	if err != nil {
		return fmt.Errorf("%w: add the directory of the launcher's libpmix to LD_LIBRARY_PATH", err)
	}
	t := &C.lci_pmix
	return lib.Bind(dl.Funcs{
		"PMIx_Init": &t.init, "PMIx_Finalize": &t.finalize, "PMIx_Abort": &t.abort, "PMIx_Put": &t.put,
		"PMIx_Commit": &t.commit, "PMIx_Fence": &t.fence, "PMIx_Get": &t.get, "PMIx_Error_string": &t.describe,
	})
})

// pmix is the client in libpmix, which is safe for concurrent use.
type pmix struct{}

func connectPMIx() (*link, error) {
	var rank, size C.uint32_t
	var rc C.int
	dl.KeepSignals(func() { rc = C.pmix_start(&rank, &size) })
	if err := pmixError("PMIx_Init", rc); err != nil {
		return nil, fmt.Errorf("%w: let the program reach the launcher's PMIx server, with a libpmix that suits it", err)
	}
	return &link{
		client: pmix{}, rank: int(rank), size: int(size), piece: 2 * MaxValue, requests: 3,
		neighbours: pmixNeighbours(),
		publish:    func() error { return pmixError("PMIx_Commit", C.pmix_commit()) },
	}, nil
}

// pmixNeighbours lists the ranks of this host, or none if the launcher does not
// say. When one of them disconnects, even after PMIx_Finalize, the host's server
// counts it out of any fence under way.
//
// Only the first connection asks: on a later one, libpmix 4.2 can give another
// host's list.
var pmixNeighbours = sync.OnceValue(func() (ranks []int) {
	var text *C.char
	C.pmix_local_peers(&text) //nolint:gocritic // it reads the code that cgo writes
	defer C.free(unsafe.Pointer(text))
	for field := range strings.SplitSeq(C.GoString(text), ",") {
		if rank, err := strconv.Atoi(field); err == nil {
			ranks = append(ranks, rank)
		}
	}
	// Something else in the process may have made the first connection.
	if !slices.Contains(ranks, int(C.pmix_rank())) {
		return nil
	}
	return ranks
})

func pmixError(call string, rc C.int) error {
	if rc == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s", call, C.GoString(C.pmix_describe(rc)))
}

func (pmix) put(key, value string) error {
	return pmixError("PMIx_Put", C.pmix_put(cString(key), cString(value)))
}

func (pmix) barrier() error { return pmixError("PMIx_Fence", C.pmix_fence()) }

func (pmix) get(rank int, key string) (string, error) {
	var text *C.char
	rc := C.pmix_get(C.uint32_t(rank), cString(key), &text) //nolint:gocritic // it reads the code that cgo writes
	if rc == C.NOT_FOUND {
		return "", errNoValue
	}
	defer C.free(unsafe.Pointer(text))
	return C.GoString(text), pmixError("PMIx_Get", rc)
}

func (pmix) absent() string                  { return "" }
func (pmix) abort(status int, reason string) { C.pmix_abort(C.int(status), cString(reason)) }
func (pmix) finalize() error                 { return pmixError("PMIx_Finalize", C.pmix_finalize()) }

// cString returns a copy of s in Go's memory, for the length of one call.
func cString(s string) *C.char { return (*C.char)(unsafe.Pointer(&append([]byte(s), 0)[0])) }

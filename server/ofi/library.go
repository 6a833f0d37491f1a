//go:build ofi && linux && cgo

//nolint:gocritic // it objects to the code that cgo generates
package ofi

// #include "shim.h"
import "C"

import (
	"fmt"
	"os"
	"sync"

	"github.com/golci/golci/internal/dl"
)

// A variable is a setting that libfabric takes only from the environment.
type variable struct {
	name, value string
	force       bool // the user's own value does not count
}

var variables = []variable{
	// A registration cache can miss the pages that Go returns to the kernel.
	{"FI_MR_CACHE_MAX_COUNT", "0", true},
	{"FI_MR_CACHE_MONITOR", "disabled", true},
	// The default of 4,096 buffers takes 70 MB for each endpoint.
	{"FI_OFI_RXM_MSG_RX_SIZE", "512", false},
	// Without a shared queue, a message that arrives as a connection closes is
	// reposted to freed memory.
	{"FI_OFI_RXM_USE_SRX", "1", false},
	// Its thread wakes each millisecond by default, which takes 1% of a core.
	{"FI_PSM2_PROG_INTERVAL", "10000", false},
	// Addresses travel over the job's sockets, so nothing needs to listen.
	{"FI_PSM2_NAME_SERVER", "0", false},
	{"FI_PSM3_NAME_SERVER", "0", false},
}

// load loads libfabric, which then reads its variables at the first query.
var load = sync.OnceValue(func() error {
	lib, err := dl.Open("libfabric.so.1")
	if err != nil {
		return err
	}
	for _, v := range variables {
		if _, set := os.LookupEnv(v.name); set && !v.force {
			continue
		}
		if err := os.Setenv(v.name, v.value); err != nil {
			return err
		}
	}
	// The default versions do: the library allocates every structure itself,
	// and they only grow at the end.
	return lib.Bind(dl.Funcs{
		"fi_version":  &C.golci_ofi.version,
		"fi_getinfo":  &C.golci_ofi.getinfo,
		"fi_dupinfo":  &C.golci_ofi.dupinfo,
		"fi_freeinfo": &C.golci_ofi.freeinfo,
		"fi_fabric":   &C.golci_ofi.fabric,
		"fi_strerror": &C.golci_ofi.strerror,
	})
})

// An errno is one of libfabric's error numbers, which extend the system's.
type errno int

func (e errno) Error() string {
	text := C.GoString(C.golci_ofi_strerror(C.int(e)))
	if e == C.FI_EMFILE {
		text += " (raise `ulimit -n`)"
	}
	return text
}

// hungUp reports whether e says that the peer's endpoint has closed.
func (e errno) hungUp() bool {
	switch e {
	case C.FI_ECONNRESET, C.FI_ECONNREFUSED, C.FI_ECONNABORTED, C.FI_ENOTCONN, C.FI_ESHUTDOWN:
		return true
	}
	return false
}

// check turns what a libfabric function returned into an error.
func check(function string, result C.int) error {
	if result >= 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", function, errno(-result))
}

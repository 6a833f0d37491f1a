package dl

/*
#cgo LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct { char text[512]; } dl_reason;

// dlerror is per thread, so it is read in the call that failed.
static void *dl_check(void *result, dl_reason *why) {
	const char *text = dlerror();
	snprintf(why->text, sizeof why->text, "%s", text ? text : "no such symbol");
	return result;
}

static void *dl_open(const char *name, dl_reason *why) {
	return dl_check(dlopen(name, RTLD_NOW | RTLD_LOCAL), why);
}

static void *dl_symbol(void *lib, const char *name, const char *version, dl_reason *why) {
	return dl_check(*version ? dlvsym(lib, name, version) : dlsym(lib, name), why);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"
)

// A Library is a loaded shared library. It is never unloaded, since its
// threads and exit handlers may outlive any use of it.
type Library struct {
	handle unsafe.Pointer
}

// Open loads the first of the named libraries that can be loaded, under
// [KeepSignals]. A name without a slash is searched for as dlopen(3) does.
// Empty names are passed over.
func Open(names ...string) (*Library, error) {
	var reasons []string
	for _, name := range names {
		if name == "" {
			continue
		}
		var (
			handle unsafe.Pointer
			why    C.dl_reason
		)
		cname := C.CString(name)
		KeepSignals(func() { handle = C.dl_open(cname, &why) })
		C.free(unsafe.Pointer(cname))
		if handle != nil {
			return &Library{handle}, nil
		}
		reasons = append(reasons, C.GoString(&why.text[0]))
	}
	if reasons == nil {
		return nil, errors.New("cannot load library: no name given")
	}
	return nil, fmt.Errorf("cannot load library: %s", strings.Join(reasons, "; "))
}

// Symbol returns the address of a symbol. A name of the form
// "symbol@version" asks for that version instead of the default one.
func (l *Library) Symbol(name string) (unsafe.Pointer, error) {
	symbol, version, _ := strings.Cut(name, "@")
	csymbol, cversion := C.CString(symbol), C.CString(version)
	defer C.free(unsafe.Pointer(csymbol))
	defer C.free(unsafe.Pointer(cversion))
	var why C.dl_reason
	addr := C.dl_symbol(l.handle, csymbol, cversion, &why)
	if addr == nil {
		return nil, fmt.Errorf("cannot find %s: %s", name, C.GoString(&why.text[0]))
	}
	return addr, nil
}

// Funcs maps the names of functions, as for [Library.Symbol], to the C
// function pointers that are to hold them. cgo gives every such pointer the
// type *[0]byte.
type Funcs map[string]**[0]byte

// Bind sets each function pointer. Its error names every missing function.
func (l *Library) Bind(funcs Funcs) error {
	var errs []error
	for name, pointer := range funcs {
		addr, err := l.Symbol(name)
		*pointer = (*[0]byte)(addr)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

//go:build !linux || !cgo

package bootstrap

import "errors"

var errNoLoader = errors.New("this program cannot load C libraries: build it for Linux with CGO_ENABLED=1")

func loadPMIx() error                { return errNoLoader }
func loadLibrary() (bool, error)     { return false, errNoLoader }
func connectPMIx() (*link, error)    { return nil, errNoLoader }
func connectLibrary() (*link, error) { return nil, errNoLoader }

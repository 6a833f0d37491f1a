//go:build psm2 && linux && cgo

package psm2

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/golci/golci/server"
)

// anyUnit leaves the choice to the library, which prefers a near adapter.
const anyUnit = -1

// chooseUnit picks an adapter among the device files in dev.
func chooseUnit(dev fs.FS, opts server.Options) (int, error) {
	names, _ := fs.Glob(dev, "hfi1_[0-9]*")
	if len(names) == 0 {
		return 0, errors.New("this host has no Omni-Path adapter (/dev/hfi1_*)")
	}
	allowed := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return opts.NIC != "" && name != opts.NIC || !opts.AllowNIC(name)
	})
	switch {
	case len(allowed) == len(names):
		return anyUnit, nil
	case len(allowed) > 0:
		return strconv.Atoi(strings.TrimPrefix(allowed[opts.Device%len(allowed)], "hfi1_"))
	case opts.NIC != "" && !slices.Contains(names, opts.NIC):
		return 0, fmt.Errorf("no adapter is called %q; this host has %s", opts.NIC, strings.Join(names, ", "))
	}
	return 0, fmt.Errorf("none of the adapters %s is allowed", strings.Join(names, ", "))
}

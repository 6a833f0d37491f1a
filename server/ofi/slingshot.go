//go:build ofi && linux && cgo

package ofi

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// slingshotKey returns the struct cxi_auth_key for a NIC, from the lists that
// the launcher left in the environment. vni is a place in SLINGSHOT_VNIS. A job
// on one node may have no lists: the key is then nil, and the provider's choice.
func slingshotKey(nic string, vni int) ([]byte, error) {
	if os.Getenv("SLINGSHOT_VNIS") == "" && vni == 0 {
		return nil, nil
	}
	network, err := listedNumber("SLINGSHOT_VNIS", vni, 16)
	if err != nil {
		return nil, err
	}
	place := slices.Index(list("SLINGSHOT_DEVICES"), nic)
	if place < 0 {
		return nil, fmt.Errorf("SLINGSHOT_DEVICES=%q does not list %s", os.Getenv("SLINGSHOT_DEVICES"), nic)
	}
	service, err := listedNumber("SLINGSHOT_SVC_IDS", place, 32)
	if err != nil {
		return nil, err
	}
	key := make([]byte, 8)
	binary.NativeEndian.PutUint32(key, uint32(service))
	binary.NativeEndian.PutUint16(key[4:], uint16(network))
	return key, nil
}

// slingshotDenies reports whether the launcher gave the job only other NICs.
func slingshotDenies(o offer) bool {
	nics := list("SLINGSHOT_DEVICES")
	return o.core() == "cxi" && len(nics) > 0 && !slices.Contains(nics, o.nic)
}

func list(variable string) []string {
	return strings.FieldsFunc(os.Getenv(variable), func(r rune) bool { return r == ',' })
}

func listedNumber(variable string, place, bits int) (uint64, error) {
	entries := list(variable)
	if place < 0 || place >= len(entries) {
		return 0, fmt.Errorf("%s=%q has no entry %d, counting from 0", variable, os.Getenv(variable), place)
	}
	n, err := strconv.ParseUint(entries[place], 10, bits)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", variable, err)
	}
	return n, nil
}

//go:build ofi && cgo && linux

package mesh

import (
	"github.com/golci/golci/lci/internal/choose"
	"github.com/golci/golci/server/ofi"
)

func init() { built[choose.OFI] = ofi.Open }

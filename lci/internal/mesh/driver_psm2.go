//go:build psm2 && cgo && linux

package mesh

import (
	"github.com/golci/golci/lci/internal/choose"
	"github.com/golci/golci/server/psm2"
)

func init() { built[choose.PSM2] = psm2.Open }

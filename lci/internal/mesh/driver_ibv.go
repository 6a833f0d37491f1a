//go:build ibv && cgo && linux

package mesh

import (
	"github.com/golci/golci/lci/internal/choose"
	"github.com/golci/golci/server/ibv"
)

func init() { built[choose.IBV] = ibv.Open }

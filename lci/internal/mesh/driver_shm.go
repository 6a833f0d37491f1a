//go:build linux

package mesh

import (
	"github.com/golci/golci/lci/internal/choose"
	"github.com/golci/golci/server/shm"
)

func init() { built[choose.SHM] = shm.Open }

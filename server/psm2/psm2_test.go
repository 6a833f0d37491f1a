//go:build psm2 && linux && cgo

package psm2

import (
	"testing"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/servertest"
)

var driver = server.Driver{Name: name, Open: Open}

func TestContract(t *testing.T) { servertest.Run(t, servertest.Config{Driver: driver}) }

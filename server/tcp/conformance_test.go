package tcp_test

import (
	"testing"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/servertest"
	"github.com/golci/golci/server/tcp"
)

func TestConformance(t *testing.T) {
	driver := server.Driver{Name: tcp.Name, Open: tcp.Open}
	t.Run("tcp", func(t *testing.T) { servertest.Run(t, servertest.Config{Driver: driver, TCP: true}) })
	t.Run("unix", func(t *testing.T) { servertest.Run(t, servertest.Config{Driver: driver, Slow: 2}) })
}

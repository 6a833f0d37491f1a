package shm_test

import (
	"testing"

	"github.com/golci/golci/server"
	"github.com/golci/golci/server/servertest"
	"github.com/golci/golci/server/shm"
)

func TestConformance(t *testing.T) {
	servertest.Run(t, servertest.Config{Driver: server.Driver{Name: "shm", Open: shm.Open}})
}

//go:build !ofi

package exampletest

var servers = []string{"shm", "tcp"}

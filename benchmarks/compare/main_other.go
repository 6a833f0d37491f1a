//go:build !linux

package main

import "log"

func main() { log.Fatal("compare: runs only on Linux, whose namespaces and CPU binding it needs") }

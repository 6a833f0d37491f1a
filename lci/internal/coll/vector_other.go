//go:build !amd64 || purego

package coll

import "reflect"

func vectorized(_ reflect.Kind, _ Code, portable kernel) kernel { return portable }

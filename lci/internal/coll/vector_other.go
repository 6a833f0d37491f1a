//go:build !amd64

package coll

import "reflect"

func vectorized(_ reflect.Kind, _ Code, portable kernel) kernel { return portable }

// Package dl loads C libraries at run time, so that one binary runs on hosts
// with and without them, and shields Go's signal handlers from them. It needs
// Linux and cgo, and is empty elsewhere.
package dl

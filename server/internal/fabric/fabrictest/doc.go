// Package fabrictest checks what package servertest cannot see in one process:
// how a server loads its library, and what it does when a real peer is paused or
// killed. It is empty except on Linux.
package fabrictest

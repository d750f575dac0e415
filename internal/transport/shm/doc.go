// Package shm moves data between the ranks of one host through shared memory.
//
// Each process has a Listener, at which the others fetch descriptors of memory that has no name, so that
// nothing is left behind and /dev/shm is not needed. Where all ranks of a group share the host, an Engine
// performs their collectives. Otherwise Rings carry the packets that would have crossed loopback.
//
// Neither detects failures: that stays with the rank's Machine. Only processes of the same user get in,
// and they are trusted as they are with ptrace.
package shm

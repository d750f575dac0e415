// Package xdp carries a switch's datagrams through AF_XDP sockets, past the kernel's IP stack.
//
// It is only a short cut. The switch's UDP socket stays open, receives what the XDP program passes, and sends
// what the carrier declines. Routes and link addresses come from the kernel's tables, never from a frame.
// Nothing is pinned: the kernel detaches the program when the process ends, however it does.
package xdp

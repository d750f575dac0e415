// Package fanout has the kernel copy one run of datagrams to many ranks, with eBPF.
//
// A sender writes its orders, one for each copy, into memory that it shares with a program at the egress of
// the loopback interface, and sends the run once, to itself. The program readdresses the packet for each
// order and hands it to the device that leads there. The copies share the payload's pages, so the payload
// enters the kernel once.
//
// Nothing is pinned: the kernel detaches the program when the process ends, however it does.
package fanout

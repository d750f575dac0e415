// Package nccl is what NCCL's network plugin does, without its C tables: those are in client/nccl, and reach this
// package through libbraid.
//
// NCCL opens many one-way connections between two processes. Those of one communicator and direction share a link,
// which is a group of two ranks, and each is a tag on it. A listener does not know who will connect, so each starts to
// join a link and puts the ticket in its handle. A sender uses that only if it has no link to that process yet.
//
// A collective communicator is an ordinary group, whose ticket travels over such connections.
package nccl

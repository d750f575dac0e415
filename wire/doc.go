// Package wire defines Braid's packets, and appends and parses them.
//
// There are three families. Data packets (Partial and Result) carry blocks of a tensor. Control packets
// pass between the members of an epoch and their switches. Handshake packets lead up to an epoch, and are
// signed with the key. Data packets, Numberings and acknowledgements are handled in place, without allocation.
//
// docs/protocol.md is the specification; testdata/golden.txt holds an example of every packet.
package wire

// Package hop carries data packets to one neighbour and no further: it numbers them, keeps and resends
// what is unacknowledged, and keeps within the neighbour's credit and the path's window.
//
// A hop makes loss cheap; it is not what makes sums right. It delivers out of order, and a new session
// may deliver again what an old one did.
//
// A Hop joins parts that know nothing of it. A fragment meets them in this order:
//
//	backlog   keeps it until the Port's scheduler gives the hop a turn
//	egress    decides whose turn that is, under a policy
//	rail      chooses one of the neighbour's addresses and a source port, and says how much they have room for
//	recovery  numbers it, keeps it until it is acknowledged, and finds out if it is lost
//	ack       notes its arrival at the other end, and says when to acknowledge it
//	meter     counts and times it
//
// The Neighbour writes the datagrams. A fragment that is too long for one is a frame, and goes through package streams or
// package segment. A datagram that is too long for its path goes in pieces, which package piece puts together.
package hop

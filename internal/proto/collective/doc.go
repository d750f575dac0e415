// Package collective performs one rank's operations over packets.
//
// An operation is cut into stripes, each with a leader. Every rank sends its values for a stripe towards the leader as
// partials, which switches and delegates may merge on the way. The leader finishes the sums, and sends all the results.
//
// The Queue has the operations in flight. The Engine takes them stripe by stripe through its parts:
//
//	planner   cuts an operation up, and chooses each stripe's path
//	window    says which stripes are in flight
//	sender    makes their partials
//	delegate  merges those of a host
//	leader    makes results
//	judge     finds calls that do not match
//	repairer  recovers what a switch has lost
//
// Values that are for one rank alone go in transfers, as do Messages, and the Parts of a collective whose lengths differ.
package collective

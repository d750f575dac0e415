// Package sim runs the production Machines of ranks and switches on a simulated network and clock.
//
// A seed picks a Scenario: the job, its geometry, the rates of loss, duplication, reordering and corruption,
// and what crashes, freezes or is cut off, and when. Most shrink datagrams, stripes and windows, so that their
// boundaries are met often; a few have the shipped sizes. Run plays a Scenario, and checks that
//
//   - every result has each rank's values once, and all ranks that succeed have the same bytes;
//   - no fault of the network or of a switch gives an error, and errors name only ranks that were at fault;
//   - every call ends, an epoch has one successor, and a healthy majority finishes;
//   - buffers are left alone after their call, and a separate source is never written;
//   - memory follows the window, and all of it is given back at the end.
//
// The same Scenario always plays the same way.
package sim

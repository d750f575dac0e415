package congestion

import "time"

// drainMemory is how many samples a Drain averages over.
const drainMemory = 16

// A Drain tells when a path will have carried what it has been given, also while acknowledgements are held up. Its
// times of arrival leave out the length of the path, so a packet that met no queue arrives when it is sent.
type Drain struct {
	arrived       time.Duration // when the latest packet that has been acknowledged did
	packets, took float64       // sums, in which older samples fade
}

// Observe takes in that so many more packets have arrived, and when the last of them was sent and arrived. They show the
// path's rate if that one already waited when the packets before them had arrived. Otherwise the path may have idled,
// and they count only if they show it to be faster than was thought.
func (d *Drain) Observe(packets int, sent, arrived time.Duration) {
	if took := arrived - d.arrived; took > 0 && (sent <= d.arrived || took < d.Takes(packets)) {
		d.packets += float64(packets) - d.packets/drainMemory
		d.took += float64(took) - d.took/drainMemory
	}
	d.arrived = arrived
}

// Takes is how long the path needs for so many packets; 0 until it has had a queue.
func (d *Drain) Takes(packets int) time.Duration {
	return time.Duration(float64(packets) * d.took / max(1, d.packets))
}

// EmptyAt is when it will have carried so many that are unacknowledged, and have been there since the given time.
func (d *Drain) EmptyAt(packets int, since time.Duration) time.Duration {
	return max(d.arrived, since) + d.Takes(packets)
}

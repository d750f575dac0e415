package server

import "github.com/braid-collectives/braid/internal/proto/relay"

// recentBlocks has the blocks that all shards have lately taken in and sent on, by the tag of their job.
type recentBlocks map[string]blockCounts

type blockCounts struct{ in, out uint64 }

func (b blockCounts) plus(in, out uint64) blockCounts { return blockCounts{b.in + in, b.out + out} }

func (b blockCounts) ratio() float64 {
	if b.out == 0 {
		return 0
	}
	return float64(b.in) / float64(b.out)
}

func (r recentBlocks) add(v relay.View) {
	for _, j := range v.Jobs.Sorted() {
		r[j.Token.Tag()] = r[j.Token.Tag()].plus(j.Lately())
	}
}

// rate sets the merge ratios.
func (r recentBlocks) rate(status *Status) {
	var all blockCounts
	for i := range status.Jobs {
		b := r[status.Jobs[i].Tag]
		status.Jobs[i].MergeRatio = b.ratio()
		all = all.plus(b.in, b.out)
	}
	status.MergeRatio = all.ratio()
}

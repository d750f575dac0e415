package paper

import "math/rand/v2"

// treeWindow is how many blocks a host may have unanswered. It is as much as Braid's ranks may.
const treeWindow = 2 << 20 / payload

// A forest is in-network allreduce on static trees. A job's blocks go to its trees in turn. Each leaf sums
// its hosts' copies of a block and sends the sum to the tree's root, a spine, whose sum comes back the same way.
//
// Switches know whom to wait for, add in no time and never lack a slot; nothing is acknowledged; and a tree
// that is held up does not hold up the others.
type forest struct {
	*stage
	blocks int
	trees  []trees // by job
}

// trees are those of one job.
type trees struct {
	roots   []node
	leaves  []node
	below   [][]node   // each leaf's hosts
	arrived [][]uint16 // by switch and block
	awaited int        // results, over all hosts
}

func newForest(s *stage, count int, random *rand.Rand) *forest {
	f := &forest{stage: s, blocks: (s.Bytes + payload - 1) / payload}
	for _, hosts := range s.jobs {
		t := trees{below: make([][]node, len(s.net.links)), arrived: make([][]uint16, len(s.net.links)), awaited: f.blocks * len(hosts)}
		for _, spine := range random.Perm(s.Radix)[:min(count, s.Radix)] {
			root := s.net.firstSpine + node(spine)
			t.roots = append(t.roots, root)
			t.arrived[root] = make([]uint16, f.blocks)
		}
		for _, host := range hosts {
			leaf := s.net.leafOf[host]
			t.below[leaf] = append(t.below[leaf], host)
			if t.arrived[leaf] == nil {
				t.leaves = append(t.leaves, leaf)
				t.arrived[leaf] = make([]uint16, f.blocks)
			}
		}
		f.trees = append(f.trees, t)
	}
	s.net.deliver = f.receive
	return f
}

func (f *forest) start() {
	for job, hosts := range f.jobs {
		for _, host := range hosts {
			for block := range min(f.blocks, treeWindow) {
				f.send(job, block, host, f.net.leafOf[host])
			}
		}
	}
}

func (f *forest) send(job, block int, from, to node) {
	f.net.send(newFrame(from, to, modelFrame(min(payload, f.Bytes-block*payload)), job, block))
}

func (f *forest) receive(in frame) {
	job, block, at := int(in.job), int(in.item), in.to
	t := &f.trees[job]
	switch {
	case at < f.net.firstLeaf:
		if block+treeWindow < f.blocks {
			f.send(job, block+treeWindow, at, in.from)
		}
		t.awaited--
		if t.awaited == 0 {
			f.finish(job)
		}
	case at >= f.net.firstSpine:
		if t.last(at, block, len(t.leaves)) {
			f.multicast(job, block, at, t.leaves)
		}
	case in.from >= f.net.firstSpine:
		f.multicast(job, block, at, t.below[at])
	case t.last(at, block, len(t.below[at])):
		f.send(job, block, at, t.roots[block%len(t.roots)])
	}
}

// last counts a copy of a block at a switch, and reports whether that was the last one.
func (t *trees) last(at node, block, expected int) bool {
	t.arrived[at][block]++
	return int(t.arrived[at][block]) == expected
}

func (f *forest) multicast(job, block int, from node, to []node) {
	for _, child := range to {
		f.send(job, block, from, child)
	}
}

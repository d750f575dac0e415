package diagnosis

import "math/bits"

// A history is the latest judgements of one suspicion. It holds from when enough of them were against it
// until half as many are, so that a verdict neither comes from a blip nor flickers.
type history struct {
	marks    uint16 // the latest is bit 0
	holds    bool
	evidence string // of the latest mark
}

func (h *history) count() int { return bits.OnesCount16(h.marks) }

type histories[K comparable] map[K]*history

// record adds one judgement to all: against those with evidence, and for the rest.
func (hs histories[K]) record(evidence map[K]string, enough, outOf int) {
	for key := range evidence {
		if hs[key] == nil {
			hs[key] = new(history)
		}
	}
	for key, h := range hs {
		h.marks = h.marks << 1 & (1<<outOf - 1)
		if text, marked := evidence[key]; marked {
			h.marks, h.evidence = h.marks|1, text
		}
		h.holds = h.count() >= enough || h.holds && 2*h.count() > enough
		if h.marks == 0 {
			delete(hs, key)
		}
	}
}

package seal

// windowWords of 64 counters cover what a hop may have in flight over paths of unlike speed.
const windowWords = 128

// A window remembers which of the latest counters have been seen, in a ring of words.
type window struct {
	newest uint64 // word
	words  [windowWords]uint64
}

// admit reports whether a counter is new, and notes it.
func (w *window) admit(counter uint64) bool {
	word, bit := counter/64, uint64(1)<<(counter%64)
	if word+windowWords <= w.newest {
		return false
	}
	for i := w.newest + 1; i <= min(word, w.newest+windowWords); i++ {
		w.words[i%windowWords] = 0
	}
	w.newest = max(w.newest, word)
	fresh := w.words[word%windowWords]&bit == 0
	w.words[word%windowWords] |= bit
	return fresh
}

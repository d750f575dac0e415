package poll

import "sync/atomic"

// A relief lets a caller that polls take the turns of Run's goroutine. That would otherwise queue for the caller's
// lock, and be woken in vain at the end of each of its calls.
type relief struct{ state atomic.Int32 }

const (
	unrelieved = iota
	relieved
	missed // relieved, and a turn has been left out
)

// Relieve makes Run leave out its turns, until Resume.
func (r *relief) Relieve() { r.state.Store(relieved) }

// Resume reports whether a turn was left out. The caller must then take one, since its event may not come again.
func (r *relief) Resume() (owed bool) { return r.state.Swap(unrelieved) == missed }

// work takes turns while they report more.
func (r *relief) work(turn func() bool) {
	for more := true; more && !r.excused(); {
		more = turn()
	}
}

func (r *relief) excused() bool {
	return r.state.Load() == missed || r.state.CompareAndSwap(relieved, missed)
}

package loop

import "github.com/braid-collectives/braid/internal/proto/packet"

// wakeups times the Loop's sleep.
type wakeups struct {
	woke  func(now, late packet.Time) // or nil
	dueAt packet.Time                 // what it went to sleep until; 0 while it is awake
}

// TimeWakeups has f told, as by Do, how late the Loop was whenever a deadline has ended its sleep.
func (l *Loop) TimeWakeups(f func(now, late packet.Time)) {
	l.Do(func(packet.Time) { l.wakeups.woke = f })
}

func (w *wakeups) sleep(now, until packet.Time) { w.dueAt = max(now, until) }

func (w *wakeups) wake(now packet.Time) {
	if w.woke != nil && w.dueAt != 0 && now >= w.dueAt {
		w.woke(now, now-w.dueAt)
	}
	w.dueAt = 0
}

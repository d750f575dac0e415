package packet

// Divert offers each waiting run to take, and removes those that it takes. Their bytes stay as they are
// until something is added.
func (o *Outbox) Divert(take func(Run) bool) {
	kept := o.runs[:0]
	for _, r := range o.runs {
		if !take(r) {
			kept = append(kept, r)
		}
	}
	for i := 0; len(kept) < len(o.runs) && i < len(kept); i++ {
		kept[i].Copies = 0 // some may have gone
	}
	if o.runs, o.open = kept, false; len(kept) == 0 {
		o.buf = o.buf[:0]
	}
}

package training

// mostHeldOut bounds the time that judging the model takes.
const mostHeldOut = 4096

// holdOut keeps the last twentieth of a text from training, unless that would be less than an example.
func holdOut(text []byte, window int) (learnt, heldOut []byte) {
	n := len(text) / 20
	if n <= window {
		return text, nil
	}
	return text[:len(text)-n], text[len(text)-n:]
}

// heldOutShare returns one rank's share of the mean loss on examples that are spread evenly over the held-out text.
func (t *Trainer) heldOutShare(rank, ranks int) float64 {
	_, heldOut := holdOut(t.text, t.options.Shape.Window)
	starts := len(heldOut) - t.options.Shape.Window
	examples, loss := min(starts, mostHeldOut), 0.0
	for i := rank; i < examples; i += ranks {
		loss += t.model.Loss(t.state.weights(), heldOut[i*(starts/examples):]) / float64(examples)
	}
	return loss
}

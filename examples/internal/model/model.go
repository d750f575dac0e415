// Package model is a small language model: from a window of bytes, through their embeddings and one
// tanh layer, it gives the probability of each next byte. It knows nothing of ranks.
//
// All weights are in one flat slice, and a gradient has the same layout.
package model

import (
	"math"
	"math/rand/v2"
	"slices"
)

const alphabet = 256

// Shape is the size of a model.
type Shape struct {
	Window int // bytes that a prediction sees
	Embed  int // numbers that stand for one byte
	Hidden int // units in the hidden layer
}

// Len returns the number of weights.
func (s Shape) Len() int {
	return alphabet*s.Embed + s.Hidden*(s.Window*s.Embed+1) + alphabet*(s.Hidden+1)
}

// Initial returns random weights that depend on the seed alone.
func (s Shape) Initial(seed uint64) []float32 {
	random := rand.New(rand.NewPCG(seed, math.MaxUint64))
	fill := func(weights []float32, bound float64) {
		for i := range weights {
			weights[i] = float32(2 * bound * (random.Float64() - 0.5))
		}
	}
	weights := make([]float32, s.Len())
	w := s.split(weights)
	fill(w.embedding, 1)
	fill(w.hidden.matrix, 1/math.Sqrt(float64(s.Window*s.Embed)))
	fill(w.output.matrix, 1/math.Sqrt(float64(s.Hidden)))
	return weights
}

// layers is a view of a flat slice of weights, or of their gradient.
type layers struct {
	embedding      []float32
	hidden, output dense
}

func (s Shape) split(flat []float32) layers {
	take := func(n int) []float32 {
		part := flat[:n]
		flat = flat[n:]
		return part
	}
	return layers{
		embedding: take(alphabet * s.Embed),
		hidden:    dense{take(s.Hidden * s.Window * s.Embed), take(s.Hidden)},
		output:    dense{take(alphabet * s.Hidden), take(alphabet)},
	}
}

// chunk is how many examples go through the layers together.
const chunk = 256

// A Model holds the activations of a chunk of examples. The weights are the caller's.
type Model struct {
	shape    Shape
	examples []activations
}

// activations are one example's values at each layer, and the loss's derivatives by them.
type activations struct {
	input, hidden, output []float32
	dInput, dHidden       []float32
}

// New returns a model of the given shape.
func New(s Shape) *Model {
	m := &Model{shape: s, examples: make([]activations, chunk)}
	for i := range m.examples {
		m.examples[i] = activations{
			input: make([]float32, s.Window*s.Embed), dInput: make([]float32, s.Window*s.Embed),
			hidden: make([]float32, s.Hidden), dHidden: make([]float32, s.Hidden),
			output: make([]float32, alphabet),
		}
	}
	return m
}

// Accumulate adds the gradient of the examples' losses to gradient, and returns their sum in nats. An example
// is a window and the byte after it. Each part of the gradient is passed to ready as soon as it is complete,
// the last layer's first, and is not touched again.
func (m *Model) Accumulate(gradient, weights []float32, examples [][]byte, ready func(part []float32)) (loss float64) {
	w, g := m.shape.split(weights), m.shape.split(gradient)
	for ; len(examples) > chunk; examples = examples[chunk:] {
		loss += m.accumulate(g, w, examples[:chunk], func([]float32) {})
	}
	return loss + m.accumulate(g, w, examples, ready)
}

func (m *Model) accumulate(g, w layers, examples [][]byte, ready func([]float32)) (loss float64) {
	all := m.examples[:len(examples)]
	for i, a := range all {
		next := examples[i][m.shape.Window]
		m.forward(a, w, examples[i][:m.shape.Window])
		logit := float64(a.output[next])
		loss += softmax(a.output) - logit
		a.output[next]-- // now the derivative of the loss by each logit
		w.output.backward(g.output, a.dHidden, a.hidden, a.output)
	}
	ready(g.output.matrix)
	ready(g.output.bias)

	for _, a := range all {
		for i, h := range a.hidden {
			a.dHidden[i] *= 1 - h*h
		}
		w.hidden.backward(g.hidden, a.dInput, a.input, a.dHidden)
	}
	ready(g.hidden.matrix)
	ready(g.hidden.bias)

	for i, a := range all {
		for j, b := range examples[i][:m.shape.Window] {
			addScaled(row(g.embedding, int(b), m.shape.Embed), 1, row(a.dInput, j, m.shape.Embed))
		}
	}
	ready(g.embedding)
	return loss
}

// Loss returns that of one example, in nats.
func (m *Model) Loss(weights []float32, example []byte) float64 {
	a := m.examples[0]
	m.forward(a, m.shape.split(weights), example[:m.shape.Window])
	logit := float64(a.output[example[m.shape.Window]])
	return softmax(a.output) - logit
}

// forward leaves the logits of the next byte in a.output.
func (m *Model) forward(a activations, w layers, window []byte) {
	for i, b := range window {
		copy(row(a.input, i, m.shape.Embed), row(w.embedding, int(b), m.shape.Embed))
	}
	w.hidden.forward(a.hidden, a.input)
	for i, h := range a.hidden {
		a.hidden[i] = float32(math.Tanh(float64(h)))
	}
	w.output.forward(a.output, a.hidden)
}

// Generate returns n bytes that continue a prompt, which must fill a window.
func (m *Model) Generate(weights []float32, prompt []byte, n int, seed uint64) []byte {
	const temperature = 0.6 // below 1, a small model spells better
	random := rand.New(rand.NewPCG(seed, 0))
	a, text := m.examples[0], slices.Clone(prompt)
	for range n {
		m.forward(a, m.shape.split(weights), text[len(text)-m.shape.Window:])
		for i := range a.output {
			a.output[i] /= temperature
		}
		softmax(a.output)
		text = append(text, draw(a.output, random.Float32()))
	}
	return text[len(prompt):]
}

// draw returns the byte in whose part of the unit interval the point lies.
func draw(probabilities []float32, point float32) byte {
	for b, p := range probabilities {
		point -= p
		if point < 0 {
			return byte(b)
		}
	}
	// Rounding left the probabilities short of 1.
	return byte(slices.Index(probabilities, slices.Max(probabilities)))
}

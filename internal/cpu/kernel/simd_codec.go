//go:build (amd64 || arm64) && !purego

package kernel

import "github.com/braid-collectives/braid/wire"

// The vector loops of a code stop at a tail, or at a group that is neither ordinary nor all zeros. They return how many
// bytes of values are left.
type (
	groupEncoder func(coded, values []byte, start, step uint32) (left int)
	groupDecoder func(values, coded []byte) (left int)
)

func groupCodec(code wire.Code, encode groupEncoder, decode, add, subtract groupDecoder) Codec {
	rest := Scalar().Codec(code)
	return Codec{
		code:     code,
		encode:   encode.completed(code),
		decode:   decode.completed(code, rest.decode),
		add:      add.completed(code, rest.add),
		subtract: subtract.completed(code, rest.subtract),
	}
}

// completed gives the scalar definition each group at which the vectors stop, and resumes them after it.
func (vectors groupEncoder) completed(code wire.Code) func(coded, values []byte, d Dither) {
	rest := Scalar().Codec(code).encode
	return func(coded, values []byte, d Dither) {
		for left := vectors(coded, values, d.Start, d.Step); left > 0; left = vectors(coded, values, d.Start, d.Step) {
			first, end := stoppedAt(values, left)
			rest(coded[code.Len(first):code.Len(end)], values[4*first:4*end], d.skip(first))
			coded, values = coded[code.Len(end):], values[4*end:]
			d = d.skip(end)
		}
	}
}

func (vectors groupDecoder) completed(code wire.Code, rest loop) loop {
	return func(values, coded []byte) {
		for left := vectors(values, coded); left > 0; left = vectors(values, coded) {
			first, end := stoppedAt(values, left)
			rest(values[4*first:4*end], coded[code.Len(first):code.Len(end)])
			coded, values = coded[code.Len(end):], values[4*end:]
		}
	}
}

// stoppedAt returns the indexes of the group that begins the last left bytes of values.
func stoppedAt(values []byte, left int) (first, end int) {
	first = (len(values) - left) / 4
	return first, first + min(left/4, wire.CodeGroup)
}

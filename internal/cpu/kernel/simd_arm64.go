//go:build arm64 && !purego

package kernel

import "github.com/braid-collectives/braid/wire"

const vectorBytes = 16

// simdSets probes nothing: Go runs on no arm64 CPU that lacks NEON.
func simdSets() []*Set { return []*Set{newSet("neon", neonRoutines(), neonTallies(), neonCodecs())} }

// neonRoutines leaves 64-bit products to the scalar loop, since NEON cannot multiply such lanes.
func neonRoutines() map[wire.Type]routines {
	float32s := ops{sumFloat32NEON, minFloat32NEON, maxFloat32NEON, prodFloat32NEON}
	return map[wire.Type]routines{
		wire.Int8:   {merge: ops{sumInt8NEON, minInt8NEON, maxInt8NEON, prodInt8NEON}},
		wire.Int16:  {merge: ops{sumInt16NEON, minInt16NEON, maxInt16NEON, prodInt16NEON}},
		wire.Int32:  {merge: ops{sumInt32NEON, minInt32NEON, maxInt32NEON, prodInt32NEON}},
		wire.Int64:  {merge: ops{sumInt64NEON, minInt64NEON, maxInt64NEON, prodInts[int64]}},
		wire.Uint8:  {merge: ops{sumInt8NEON, minUint8NEON, maxUint8NEON, prodInt8NEON}},
		wire.Uint16: {merge: ops{sumInt16NEON, minUint16NEON, maxUint16NEON, prodInt16NEON}},
		wire.Uint32: {merge: ops{sumInt32NEON, minUint32NEON, maxUint32NEON, prodInt32NEON}},
		wire.Uint64: {merge: ops{sumInt64NEON, minUint64NEON, maxUint64NEON, prodInts[uint64]}},
		wire.Float16: {
			merge: float32s, avg: avgFloat16NEON, widen: widenFloat16NEON, narrow: narrowFloat16NEON,
			mergeRaw: ops{sumFloat16NEON, minFloat16NEON, maxFloat16NEON, prodFloat16NEON},
		},
		wire.BFloat16: {
			merge: float32s, avg: avgBFloat16NEON, widen: widenBFloat16NEON, narrow: narrowBFloat16NEON,
			mergeRaw: ops{sumBFloat16NEON, minBFloat16NEON, maxBFloat16NEON, prodBFloat16NEON},
		},
		wire.Float32: {merge: float32s, avg: avgFloat32NEON},
		wire.Float64: {merge: ops{sumFloat64NEON, minFloat64NEON, maxFloat64NEON, prodFloat64NEON}, avg: avgFloat64NEON},
	}
}

func neonTallies() map[wire.Type]tallyRoutines {
	all := scalarTallies()
	for t, vectors := range map[wire.Type]tallyRoutines{
		wire.Float16:  {loadTallyFloat16NEON, mergeTally32NEON, addTallyFloat16NEON, finishTallyFloat16NEON},
		wire.BFloat16: {loadTallyBFloat16NEON, mergeTally32NEON, addTallyBFloat16NEON, finishTallyBFloat16NEON},
		wire.Float32:  {loadTallyFloat32NEON, mergeTally32NEON, addTallyFloat32NEON, finishTallyFloat32NEON},
		wire.Float64:  {loadTallyFloat64NEON, mergeTally64NEON, addTallyFloat64NEON, nil},
	} {
		all[t] = vectors.withTails(all[t], t)
	}
	return all
}

func neonCodecs() (all codecs) {
	all[wire.CodeBF16] = Codec{
		code: wire.CodeBF16, encode: groupEncoder(encodeBF16NEON).completed(wire.CodeBF16),
		decode: widenBFloat16NEON, add: sumBFloat16NEON, subtract: subtractBF16NEON,
	}
	all[wire.CodeFloat24] = groupCodec(wire.CodeFloat24, encodeFloat24NEON, decodeFloat24NEON, addFloat24NEON, subtractFloat24NEON)
	all[wire.CodeInt8] = groupCodec(wire.CodeInt8, encodeInt8NEON, decodeInt8NEON, addInt8NEON, subtractInt8NEON)
	all[wire.CodeInt4] = groupCodec(wire.CodeInt4, encodeInt4NEON, decodeInt4NEON, addInt4NEON, subtractInt4NEON)
	return all
}

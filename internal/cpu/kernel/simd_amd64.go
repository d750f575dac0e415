//go:build amd64 && !purego

package kernel

import (
	"github.com/klauspost/cpuid/v2"

	"github.com/braid-collectives/braid/wire"
)

// vectorBytes is the size of the vectors in the loops over tallies.
const vectorBytes = 32

// simdSets returns the sets that the CPU and the operating system support, slowest first.
func simdSets() []*Set {
	if !cpuid.CPU.Supports(cpuid.AVX, cpuid.AVX2, cpuid.F16C, cpuid.FMA3) {
		return nil
	}
	sets := []*Set{newSet("avx2", avx2Routines(sumFloat32AVX2, sumFloat64AVX2), avx2Tallies(), avx2Codecs())}
	// Asking for VBMI2 leaves out Skylake and Cascade Lake, where 512-bit arithmetic lowers the
	// clock for everything else that the core runs.
	if cpuid.CPU.Supports(cpuid.AVX512F, cpuid.AVX512VBMI2) {
		sets = append(sets, newSet("avx512", avx2Routines(sumFloat32AVX512, sumFloat64AVX512), avx2Tallies(), avx2Codecs()))
	}
	return sets
}

// avx2Routines takes the two loops that have AVX-512 versions as arguments.
func avx2Routines(sumFloat32, sumFloat64 loop) map[wire.Type]routines {
	float32s := ops{sumFloat32, minFloat32AVX2, maxFloat32AVX2, prodFloat32AVX2}
	return map[wire.Type]routines{
		wire.Int8:   {merge: ops{sumInt8AVX2, minInt8AVX2, maxInt8AVX2, prodInt8AVX2}},
		wire.Int16:  {merge: ops{sumInt16AVX2, minInt16AVX2, maxInt16AVX2, prodInt16AVX2}},
		wire.Int32:  {merge: ops{sumInt32AVX2, minInt32AVX2, maxInt32AVX2, prodInt32AVX2}},
		wire.Int64:  {merge: ops{sumInt64AVX2, minInt64AVX2, maxInt64AVX2, prodInt64AVX2}},
		wire.Uint8:  {merge: ops{sumInt8AVX2, minUint8AVX2, maxUint8AVX2, prodInt8AVX2}},
		wire.Uint16: {merge: ops{sumInt16AVX2, minUint16AVX2, maxUint16AVX2, prodInt16AVX2}},
		wire.Uint32: {merge: ops{sumInt32AVX2, minUint32AVX2, maxUint32AVX2, prodInt32AVX2}},
		wire.Uint64: {merge: ops{sumInt64AVX2, minUint64AVX2, maxUint64AVX2, prodInt64AVX2}},
		wire.Float16: {
			merge: float32s, avg: avgFloat16AVX2, widen: widenFloat16AVX2, narrow: narrowFloat16AVX2,
			mergeRaw: ops{sumFloat16AVX2, minFloat16AVX2, maxFloat16AVX2, prodFloat16AVX2},
		},
		wire.BFloat16: {
			merge: float32s, avg: avgBFloat16AVX2, widen: widenBFloat16AVX2, narrow: narrowBFloat16AVX2,
			mergeRaw: ops{sumBFloat16AVX2, minBFloat16AVX2, maxBFloat16AVX2, prodBFloat16AVX2},
		},
		wire.Float32: {merge: float32s, avg: avgFloat32AVX2},
		wire.Float64: {merge: ops{sumFloat64, minFloat64AVX2, maxFloat64AVX2, prodFloat64AVX2}, avg: avgFloat64AVX2},
	}
}

func avx2Tallies() map[wire.Type]tallyRoutines {
	all := scalarTallies()
	for t, vectors := range map[wire.Type]tallyRoutines{
		wire.Float16:  {loadTallyFloat16AVX2, mergeTally32AVX2, addTallyFloat16AVX2, finishTallyFloat16AVX2},
		wire.BFloat16: {loadTallyBFloat16AVX2, mergeTally32AVX2, addTallyBFloat16AVX2, finishTallyBFloat16AVX2},
		wire.Float32:  {loadTallyFloat32AVX2, mergeTally32AVX2, addTallyFloat32AVX2, finishTallyFloat32AVX2},
		wire.Float64:  {loadTallyFloat64AVX2, mergeTally64AVX2, addTallyFloat64AVX2, nil},
	} {
		all[t] = vectors.withTails(all[t], t)
	}
	return all
}

func avx2Codecs() (all codecs) {
	all[wire.CodeBF16] = Codec{
		code: wire.CodeBF16, encode: groupEncoder(encodeBF16AVX2).completed(wire.CodeBF16),
		decode: widenBFloat16AVX2, add: sumBFloat16AVX2, subtract: subtractBF16AVX2,
	}
	all[wire.CodeFloat24] = groupCodec(wire.CodeFloat24, encodeFloat24AVX2, decodeFloat24AVX2, addFloat24AVX2, subtractFloat24AVX2)
	all[wire.CodeInt8] = groupCodec(wire.CodeInt8, encodeInt8AVX2, decodeInt8AVX2, addInt8AVX2, subtractInt8AVX2)
	all[wire.CodeInt4] = groupCodec(wire.CodeInt4, encodeInt4AVX2, decodeInt4AVX2, addInt4AVX2, subtractInt4AVX2)
	return all
}

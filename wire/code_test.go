package wire

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCodedBlocksFitTheirDatagramOnceMerged(t *testing.T) {
	for code := CodeBF16; code <= CodeInt4; code++ {
		sig := Signature{Collective: AllReduce, Type: Float32, Op: Sum, Code: code}
		for payload := 8; payload <= MaxFrame; payload += 1 + payload/50 {
			width := sig.Width(payload)
			require.LessOrEqual(t, sig.PayloadLen(sig.BlocksPerDatagram()*width, width), payload, code)
			require.LessOrEqual(t, sig.BlockLen(width, true), payload, code)
			require.LessOrEqual(t, width*sig.WideSize(), MaxFrame, code)
		}
	}
}

func TestCodeLengths(t *testing.T) {
	for code, want := range map[Code][3]int{
		NoCode: {4, 256, 260}, CodeFloat24: {3, 192, 195}, CodeBF16: {2, 128, 130}, CodeInt8: {3, 66, 69}, CodeInt4: {3, 34, 37},
	} {
		require.Equal(t, want, [3]int{code.Len(1), code.Len(64), code.Len(65)}, code)
		require.Zero(t, code.Len(0))
	}
}

func TestMergedBlocksAreShorterThanFloat32(t *testing.T) {
	for code, want := range map[Code]int{CodeBF16: 192, CodeInt8: 128, CodeInt4: 66} {
		require.Equal(t, want, Signature{Collective: AllReduce, Type: Float32, Op: Sum, Code: code}.BlockLen(64, true), code)
	}
}

func TestOnlyFloatSumsHaveCodes(t *testing.T) {
	good := Signature{Collective: Reduce, Type: BFloat16, Op: Avg, Count: 9, Root: 1, Code: CodeInt4, Waived: true}
	got, ok := parseSignature(good.append(nil))
	require.True(t, ok)
	require.Equal(t, good, got)
	require.Equal(t, "Reduce by Avg of 9 bfloat16 coded as int4 to rank 1", got.String())
	for name, spoil := range map[string]func(*Signature){
		"integers":     func(s *Signature) { s.Type, s.Op = Int32, Sum },
		"float64":      func(s *Signature) { s.Type = Float64 },
		"no shorter":   func(s *Signature) { s.Code = CodeBF16 },
		"unknown":      func(s *Signature) { s.Code = CodeFloat24 + 1 },
		"only merged":  func(s *Signature) { s.Type, s.Code = Float32, CodeFloat24 },
		"none waived":  func(s *Signature) { s.Code = NoCode },
		"Max":          func(s *Signature) { s.Op = Max },
		"Broadcast":    func(s *Signature) { s.Collective = Broadcast },
		"reproducible": func(s *Signature) { s.Reproducible = true },
	} {
		bad := good
		spoil(&bad)
		_, ok := parseSignature(bad.append(nil))
		require.False(t, ok, name)
	}
}

package allreduce

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHalfConversions(t *testing.T) {
	for _, c := range []struct {
		in                  float64
		half                Float16
		brain               BFloat16
		halfText, brainText string
	}{
		{1, 0x3c00, 0x3f80, "1", "1"},
		{-2.5, 0xc100, 0xc020, "-2.5", "-2.5"},
		{0.1, 0x2e66, 0x3dcd, "0.099975586", "0.100097656"},
		{257, 0x5c04, 0x4380, "257", "256"},
		{2051, 0x6802, 0x4500, "2052", "2048"},
		{65519, 0x7bff, 0x4780, "65504", "65536"},
		{65520, 0x7c00, 0x4780, "+Inf", "65536"},
		{0x1p-24, 0x0001, 0x3380, "5.9604645e-08", "5.9604645e-08"},
		{math.Copysign(0, -1), 0x8000, 0x8000, "-0", "-0"},
		{math.Inf(-1), 0xfc00, 0xff80, "-Inf", "-Inf"},
	} {
		require.Equal(t, c.half, NewFloat16(float32(c.in)), "%v", c.in)
		require.Equal(t, c.brain, NewBFloat16(float32(c.in)), "%v", c.in)
		require.Equal(t, c.halfText, fmt.Sprint(c.half))
		require.Equal(t, c.halfText, fmt.Sprint(c.half.Float32()))
		require.Equal(t, c.brainText, fmt.Sprint(c.brain))
		require.Equal(t, c.brainText, fmt.Sprint(c.brain.Float32()))
	}
}

func TestHalfNaNStaysNaN(t *testing.T) {
	nan := float32(math.NaN())
	require.Equal(t, "NaN", NewFloat16(nan).String())
	require.Equal(t, "NaN", NewBFloat16(nan).String())
}

func TestSlicesConvertAsTheirElementsDo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{0, 1, 7, 8, 33, 1<<16 + 5} {
		floats, back := make([]float32, n), make([]float32, n)
		halves, brains := make([]Float16, n), make([]BFloat16, n)
		for i := range floats {
			floats[i] = math.Float32frombits(random.Uint32())
		}
		ToFloat16(halves, floats)
		ToBFloat16(brains, floats)
		for i, f := range floats {
			if halves[i] != NewFloat16(f) || brains[i] != NewBFloat16(f) {
				t.Fatalf("%v became %v and %v", f, halves[i], brains[i])
			}
			halves[i], brains[i] = Float16(i), BFloat16(i)
		}
		FromFloat16(floats, halves)
		FromBFloat16(back, brains)
		for i := range floats {
			if math.Float32bits(floats[i]) != math.Float32bits(halves[i].Float32()) || math.Float32bits(back[i]) != math.Float32bits(brains[i].Float32()) {
				t.Fatalf("%#x became %v and %v", i, floats[i], back[i])
			}
		}
	}
	require.Panics(t, func() { ToFloat16(make([]Float16, 3), make([]float32, 4)) })
	require.Panics(t, func() { FromBFloat16(make([]float32, 3), make([]BFloat16, 4)) })
}

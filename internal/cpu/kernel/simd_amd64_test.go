//go:build amd64 && !purego

package kernel

import (
	"testing"

	"github.com/klauspost/cpuid/v2"
	"github.com/stretchr/testify/require"
)

func TestSetsStepDownWithTheCPU(t *testing.T) {
	actual := cpuid.CPU
	t.Cleanup(func() { cpuid.CPU = actual })
	for missing, want := range map[cpuid.FeatureID][]string{
		cpuid.SHA:         {"avx2", "avx512"},
		cpuid.AVX512F:     {"avx2"},
		cpuid.AVX512VBMI2: {"avx2"},
		cpuid.AVX2:        nil,
		cpuid.F16C:        nil,
		cpuid.FMA3:        nil,
	} {
		cpuid.CPU.Enable(cpuid.AVX, cpuid.AVX2, cpuid.F16C, cpuid.FMA3, cpuid.AVX512F, cpuid.AVX512VBMI2)
		cpuid.CPU.Disable(missing)
		var got []string
		for _, s := range simdSets() {
			got = append(got, s.Name())
		}
		require.Equal(t, want, got, "without %v", missing)
	}
}

func TestBestIsSIMDWhereItCanBe(t *testing.T) {
	if !cpuid.CPU.Supports(cpuid.AVX2, cpuid.F16C, cpuid.FMA3) {
		t.Skip("this CPU lacks AVX2, F16C or FMA, so no assembly is tested")
	}
	require.Contains(t, []string{"avx2", "avx512"}, Best().Name())
	require.Equal(t, "scalar", Scalar().Name())
}

package steer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// playPayoff runs operations of one sample each, and returns how many waived their code. A proposal holds from the next.
func playPayoff(p *payoff, operations int, coded, plain time.Duration, fast bool) (waived int) {
	for range operations {
		waives, took := p.propose(), coded
		if waives {
			waived++
			took = plain
		}
		p.begin(waives, sampleBytes)
		p.try()
		p.end(waives, sampleBytes, took, 4, fast)
	}
	return waived
}

func TestASlowLinkIsSeldomTriedWithoutTheCode(t *testing.T) {
	p := new(payoff)
	require.Zero(t, playPayoff(p, 200, 40*time.Millisecond, 140*time.Millisecond, false))
	waived := playPayoff(p, 5000, 40*time.Millisecond, 140*time.Millisecond, false)
	require.Positive(t, waived)
	require.LessOrEqual(t, waived*100, 5200*40/regret, "trials cost more than the regret")
}

func TestATrialThatLosesWidelyIsOneSample(t *testing.T) {
	require.Equal(t, 1, playPayoff(new(payoff), 100, 4*time.Millisecond, 14*time.Millisecond, true))
}

func TestACodeThatCostsTimeIsSoonWaived(t *testing.T) {
	p := new(payoff)
	require.GreaterOrEqual(t, playPayoff(p, 5, 6*time.Millisecond, 4*time.Millisecond, true), 2)
	require.Greater(t, playPayoff(p, 1000, 6*time.Millisecond, 4*time.Millisecond, true), 950)
}

func TestACodeComesBackWhenTheLinkSlows(t *testing.T) {
	p := new(payoff)
	playPayoff(p, 100, 6*time.Millisecond, 4*time.Millisecond, true)
	require.LessOrEqual(t, playPayoff(p, 100, 40*time.Millisecond, 140*time.Millisecond, false), 5)
}

func TestOneLateRankDoesNotWaiveACode(t *testing.T) {
	p := new(payoff)
	playPayoff(p, 20, 4*time.Millisecond, 10*time.Millisecond, true)
	playPayoff(p, 1, time.Second, time.Second, true)
	require.LessOrEqual(t, playPayoff(p, 50, 4*time.Millisecond, 10*time.Millisecond, true), 2)
}

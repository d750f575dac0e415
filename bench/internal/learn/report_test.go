package learn

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func runOf(lines ...string) (r run) {
	for _, line := range lines {
		r.read(line)
	}
	return r
}

func TestRunsAreSummedUpByTheirLastLoss(t *testing.T) {
	o := Command{Ranks: 2, Contenders: []string{"int8", gloo}, Seeds: []int{1, 2}}
	runs := [][]run{{
		runOf("step 5: held-out loss 0.9000 after 1.0 s", "epoch 1", "held-out loss 0.4000 after 2.0 s", "a code carried 99.5% of the gradients' bytes"),
		runOf("held-out   loss 0.6000 after 4.0 s", "code       carried 91.0% of the gradients' bytes"),
	}, {runOf("held-out loss 0.5000 after 9.0 s")}}
	assert.Regexp(t, `int8 +0.5000 +0.4000 +0.6000 +3.0 +91.0%\n  gloo +0.5000 .* 9.0 +0.0%\n`, o.table(runs))
	assert.Contains(t, string(o.draw(runs)), "Braid int8")
}

func FuzzRead(f *testing.F) {
	f.Add("held-out loss 0.4000 after 2.0 s, carried 1.5% of")
	f.Fuzz(func(t *testing.T, line string) {
		for _, point := range runOf(line).curve {
			assert.Less(t, point.X+point.Y, math.MaxFloat64)
		}
	})
}

package cores

import (
	"os/exec"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDivide(t *testing.T) {
	machine := Set{0, 1, 4, 5, 6}
	for _, test := range []struct {
		ranks, switches Demand
		want            string
		shared, apart   bool
	}{
		{Demand{2, 2}, Demand{1, 1}, "ranks on [0,1] [4,5]; switchd on [6]", false, true},
		{Demand{2, 1}, Demand{1, 0}, "ranks on [0] [1]; switchd on [4,5,6]", false, true},
		{Demand{2, 0}, Demand{2, 1}, "ranks on [4,5,6] [4,5,6]; switchd on [0] [1]", false, false},
		{Demand{5, 1}, Demand{1, 0}, "ranks on [0] [1] [4] [5] [6]; switchd on [0,1,4,5,6]", false, true},
		{Demand{2, 2}, Demand{1, 2}, "ranks on [0,1] [4,5]; switchd on [0,6]", true, true},
		{Demand{2, 3}, Demand{}, "ranks on [0,1,4] [0,5,6]", true, false},
	} {
		plan, err := Divide(machine, test.ranks, test.switches, true)
		require.NoError(t, err)
		assert.Equal(t, test.want, plan.String())
		assert.Equal(t, test.shared, plan.Shared, test.want)
		assert.Equal(t, test.apart, plan.RanksApart, test.want)
		_, err = Divide(machine, test.ranks, test.switches, false)
		assert.Equal(t, test.shared, err != nil, test.want)
	}
}

func TestWhatTheMachineLacksIsRefused(t *testing.T) {
	_, err := Divide(Set{0, 1}, Demand{2, 1}, Demand{1, 1}, false)
	assert.ErrorContains(t, err, "takes 3 cores, 2 for ranks and 1 for switchd, and this machine has 2")
	_, err = Divide(Set{0, 1}, Demand{2, 1}, Demand{1, 3}, true)
	assert.ErrorContains(t, err, "no process can have 3 cores")
	t.Setenv("GOMAXPROCS", "4")
	_, err = Machine()
	assert.ErrorContains(t, err, "GOMAXPROCS is set")
}

func TestHardwareThreadsComeAfterCores(t *testing.T) {
	assert.Equal(t, Set{0, 2, 5, 1, 3}, wholeCoresFirst(Set{0, 1, 2, 3, 5}, func(cpu int) string { return strconv.Itoa(cpu / 2) }))
	assert.Equal(t, Set{0, 1, 2}, wholeCoresFirst(Set{0, 1, 2}, func(int) string { return "" }))
}

func TestAProgramRunsOnItsSet(t *testing.T) {
	t.Setenv("GOMAXPROCS", "")
	machine, err := Machine()
	require.NoError(t, err)
	last := machine[len(machine)-1:]
	argv := last.Argv("grep", "Cpus_allowed_list", "/proc/self/status")
	out, err := exec.Command(argv[0], argv[1:]...).Output()
	require.NoError(t, err)
	assert.Equal(t, "Cpus_allowed_list:\t"+last.String()+"\n", string(out))
	assert.Equal(t, []string{"true"}, Plan{}.Rank(3).Argv("true"))
}

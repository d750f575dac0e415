package setting

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func translate(assignment string) (string, error) {
	name, value, _ := strings.Cut(assignment, "=")
	return StandIns[slices.IndexFunc(StandIns, func(l StandIn) bool { return l.Theirs == name })].Translate(value)
}

func TestTranslations(t *testing.T) {
	for assignment, want := range map[string]string{
		"NCCL_DEBUG=INFO": "info", "NCCL_DEBUG=version": "warn", "NCCL_DEBUG=TRACE": "debug",
		"NCCL_IB_QPS_PER_CONNECTION=8": "8", "NCCL_IB_QPS_PER_CONNECTION=128": "32", "NCCL_IB_SL=0xa": "10",
		"NCCL_IB_TIMEOUT=22": "2m0.259s", "NCCL_IB_TIMEOUT=18": "", "NCCL_IB_TIMEOUT=14": "",
		"NCCL_IB_TIMEOUT=0": "10m0s", "NCCL_IB_TIMEOUT=1000": "10m0s",
		"NCCL_SHM_DISABLE=1": "^shm", "NCCL_SHM_DISABLE=0": "",
		"ACCL_IB_QPS_LOAD_BALANCE=0": "1", "ACCL_IB_QPS_LOAD_BALANCE=1": "",
		"OMPI_MCA_btl=tcp,self": "^shm", "OMPI_MCA_btl=^openib,vader": "^shm", "OMPI_MCA_btl=^openib,^sm": "^shm",
		"OMPI_MCA_btl=^openib": "", "OMPI_MCA_btl=self,vader": "", "OMPI_MCA_btl=sm, tcp": "", "OMPI_MCA_btl=^": "",
	} {
		got, err := translate(assignment)
		require.NoError(t, err, assignment)
		require.Equal(t, want, got, assignment)
	}
	for _, assignment := range []string{
		"NCCL_DEBUG=loud", "NCCL_IB_QPS_PER_CONNECTION=0", "GLOO_SOCKET_IFNAME=^lo", "NCCL_IB_TIMEOUT=-1", "NCCL_IB_SL=16", "NCCL_SOCKET_IFNAME=eth0,^ib",
	} {
		_, err := translate(assignment)
		require.Error(t, err, assignment)
	}
}

func TestInterfacesAreChosenAsNCCLDoes(t *testing.T) {
	for text, want := range map[string]string{
		"": "lo eth1 eth10 ib0", "eth1": "eth1 eth10", "=eth1": "eth1", "ib, lo": "lo ib0", "=ib": "",
		"^eth,lo": "ib0", "^=eth1,lo": "eth10 ib0", " ^ = eth1 \r": "lo eth10 ib0",
	} {
		chosen, err := ParseInterfaces(text)
		require.NoError(t, err, text)
		got := slices.DeleteFunc(strings.Fields("lo eth1 eth10 ib0"), func(name string) bool { return !chosen.Has(name) })
		require.Equal(t, want, strings.Join(got, " "), text)
	}
	for _, text := range []string{"^", ",", "=^eth0", "eth0,=eth1"} {
		_, err := ParseInterfaces(text)
		require.Error(t, err, text)
	}
}

func TestPorts(t *testing.T) {
	require.Equal(t, []uint16{0}, slices.Collect(Ports{}.ForRanks()))
	require.EqualValues(t, 29500, Ports{}.ForMeeting("run", 29500))
	require.NotEqual(t, Ports{}.ForMeeting("slurm-7-0", 0), Ports{}.ForMeeting("slurm-7-1", 0))
	p, err := ParsePorts(" 65532 - 65535 ")
	require.NoError(t, err)
	require.EqualValues(t, 65532, p.ForMeeting("run", 29500))
	require.ElementsMatch(t, []uint16{65533, 65534, 65535}, slices.Collect(p.ForRanks()))
	for _, text := range []string{"7500", "0-9", "9-9", "9-8", "1-65536", "1-2-3", "a-b"} {
		_, err := ParsePorts(text)
		require.Error(t, err, text)
	}
}

func FuzzPorts(f *testing.F) {
	f.Add("7500-7599")
	f.Add("1:2")
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := ParsePorts(text); err == nil && p.count > 0 {
			ranks, meeting := slices.Collect(p.ForRanks()), p.ForMeeting(text, 0)
			require.True(t, p.first <= int(meeting) && meeting < slices.Min(ranks) && int(slices.Max(ranks)) == p.first+p.count-1)
		}
	})
}

package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/recorder"
	"github.com/braid-collectives/braid/switchd/server"
)

func consult(t *testing.T, c doctorCommand) (string, error) {
	var out strings.Builder
	err := c.Run(t.Context(), &out)
	return out.String(), err
}

func serveStatus(t *testing.T, status server.Status) (addr string) {
	status.ID = "a"
	live := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(status) }))
	t.Cleanup(live.Close)
	return live.Listener.Addr().String()
}

func TestDoctorsStatusFollowsTheGravestVerdict(t *testing.T) {
	on := func(kind faulttol.Kind, node string) []faulttol.Verdict {
		return []faulttol.Verdict{{Kind: kind, Culprit: node, Evidence: "why\x1b[2J", Nodes: []string{node}}}
	}
	jobs := []faulttol.Diagnosis{
		{Job: "stuck", Size: 2, Verdicts: on(faulttol.HungOutside, "a")}, {Job: "slow", Verdicts: on(faulttol.SlowInside, "b")},
		{Job: "fine\n", Verdicts: on(faulttol.SmallBuffers, "c")},
	}
	var status server.Status
	for _, d := range jobs {
		status.Jobs = append(status.Jobs, server.JobStatus{Diagnosis: d})
	}
	addr := serveStatus(t, status)

	out, err := consult(t, doctorCommand{HTTP: addr})
	require.Equal(t, exitStopped, err)
	require.Contains(t, out, "job stuck, 2 ranks:\n  hung-outside: a\n    why?[2J\n")
	require.Contains(t, out, "job fine?,")
	_, err = consult(t, doctorCommand{HTTP: addr, Job: "slow"})
	require.Equal(t, exitSlow, err)
	_, err = consult(t, doctorCommand{HTTP: addr, Node: "c"})
	require.NoError(t, err)
	_, err = consult(t, doctorCommand{HTTP: addr, Job: "other"})
	require.ErrorContains(t, err, `no job "other"`)
}

func TestDoctorReadsRecorderFiles(t *testing.T) {
	dir := t.TempDir()
	_, err := consult(t, doctorCommand{Files: []string{dir}})
	require.ErrorContains(t, err, "BRAID_RECORDER")

	verdicts := []faulttol.Verdict{{Kind: faulttol.UnlikeCalls, Culprit: "rank 1", Ranks: []int{1}}}
	_, err = recorder.File{Job: "demo", Epoch: "01", Size: 2, Verdicts: verdicts}.Save(dir)
	require.NoError(t, err)
	out, err := consult(t, doctorCommand{Files: []string{dir}, JSON: true})
	require.Equal(t, exitStopped, err)
	var jobs []faulttol.Diagnosis
	require.NoError(t, json.Unmarshal([]byte(out), &jobs))
	require.Equal(t, []faulttol.Diagnosis{{Job: "demo", Size: 2, Verdicts: verdicts, Matrix: []faulttol.Cell{}}}, jobs)

	require.NoError(t, os.WriteFile(filepath.Join(dir, "braid-01-1.json"), []byte("{"), 0o600))
	_, err = consult(t, doctorCommand{Files: []string{dir}})
	require.ErrorContains(t, err, "braid-01-1.json: not a whole recorder file")
	_, err = consult(t, doctorCommand{})
	require.ErrorContains(t, err, "give either")
}

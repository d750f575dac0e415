package agent

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSpoolKeepsTextAsText(t *testing.T) {
	s := Spool(filepath.Join(t.TempDir(), "jobs"))
	sly := Job{Cgroups: Patterns{"a/*/job_7", "a/*/s8G5M22WGXB100"}, Name: "x\",\"tenant\":\"serving\"\n", Ranks: 2}
	require.NoError(t, s.Add("7", sly))
	require.NoError(t, s.Add("8", sly))
	require.NoError(t, s.Remove("8"))
	require.NoError(t, s.Remove("8"))
	require.ErrorContains(t, s.Add("../7", sly), "is not a job's id")
	require.ErrorContains(t, s.Add("9", Job{Cgroups: Patterns{"a", "a/.."}, Ranks: 1}), "not the path of a job's cgroup")
	require.NoError(t, os.WriteFile(filepath.Join(string(s), "bad.json"), []byte(`{"cgroup":"a"}`), 0o600))

	jobs, err := s.jobs()
	require.Equal(t, map[string]Job{"7": sly}, jobs)
	require.ErrorContains(t, err, "bad.json: a job has from 1 to")
}

func FuzzParseJob(f *testing.F) {
	f.Add(`{"cgroup":"a/b","tenant":"t","job":"j","ranks":8}`)
	f.Add(`{"cgroup":["a/b","a/c"],"ranks":8}`)
	f.Fuzz(func(t *testing.T, text string) {
		if j, err := parseJob(text); err == nil {
			require.Positive(t, j.Ranks*len(j.Cgroups))
		}
	})
}

func TestAJobFileWithAMisspeltKeyIsRefused(t *testing.T) {
	_, err := parseJob(`{"cgroup": "a", "ranks": 2, "tennant": "vision"}`)
	require.ErrorContains(t, err, `unknown field "tennant"`)
	_, err = parseJob(`{"cgroup": "a", "ranks": 2} {"cgroup": "b", "ranks": 2}`)
	require.Error(t, err)
}

package compattest

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/qos"
	"github.com/braid-collectives/braid/internal/recorder"
	"github.com/braid-collectives/braid/internal/site/keyfile"
	"github.com/braid-collectives/braid/internal/site/qosfile"
	"github.com/braid-collectives/braid/internal/site/topology"
)

func read(t *testing.T, path string) []byte {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

// assertKept asserts that got has every value of the JSON in a file. Objects may have gained fields.
func assertKept(t *testing.T, path string, got []byte) {
	var before, after any
	require.NoError(t, json.Unmarshal(read(t, path), &before))
	require.NoError(t, json.Unmarshal(got, &after), "%s", got)
	assert.Empty(t, lost(path, before, after))
}

func lost(at string, before, after any) (places []string) {
	switch before := before.(type) {
	case map[string]any:
		fields, _ := after.(map[string]any)
		for name, value := range before {
			places = append(places, lost(at+"."+name, value, fields[name])...)
		}
	case []any:
		items, _ := after.([]any)
		if len(items) != len(before) {
			return []string{fmt.Sprintf("%s had %d items, and has %d", at, len(before), len(items))}
		}
		for i, value := range before {
			places = append(places, lost(fmt.Sprintf("%s[%d]", at, i), value, items[i])...)
		}
	default:
		if before != after {
			return []string{fmt.Sprintf("%s was %v, and is %v", at, before, after)}
		}
	}
	return places
}

func TestLossesAreFound(t *testing.T) {
	type object = map[string]any
	before := object{"a": []any{object{"b": 1.0}}}
	assert.Empty(t, lost("", before, object{"a": []any{object{"b": 1.0, "new": true}}}))
	assert.Equal(t, []string{".a[0].b was 1, and is <nil>"}, lost("", before, object{"a": []any{object{"c": 1.0}}}))
	assert.Equal(t, []string{".a had 1 items, and has 0"}, lost("", before, object{}))
}

func TestKeyFilesGiveTheSameKeys(t *testing.T) {
	var keys map[string]string
	require.NoError(t, json.Unmarshal(read(t, "testdata/keys.json"), &keys))
	require.Contains(t, keys, "keygen")
	for name, want := range keys {
		key, err := keyfile.Read(filepath.Join("testdata/keys", name))
		require.NoError(t, err)
		assert.Equal(t, want, hex.EncodeToString(key), name)
	}
}

func TestPolicyMeansTheSame(t *testing.T) {
	p, err := qosfile.Load("testdata/policy")
	require.NoError(t, err)
	for _, job := range []struct {
		tenant, name      string
		ranks             int
		level, lane, dscp uint8
		weight            int
	}{
		{"lab", "sweep-d1", 31, 0, 0, 0, 15},
		{"lab", "sweep-d1", 32, 1, 1, 10, 60},
		{"serving", "sweep-b1", 64, 2, 2, 26, 200},
		{"lab", "sweep-b1", 8, 3, 3, 46, 25},
	} {
		service := p.Decide(job.tenant, job.name, job.ranks, 0)
		assert.Equal(t, []uint8{job.level, job.lane, job.dscp}, []uint8{service.Level, p.Lanes[job.level], service.DSCP}, "%+v", job)
		assert.Equal(t, job.weight, p.Weight(job.level), "%+v", job)
		assert.Equal(t, qos.Detour{Plus1: 4 + job.level, Plus3: 4 + job.level}, p.Detours[job.level])
	}
	assert.Equal(t, []int64{25e9, 100e9, 100e9}, []int64{p.Rate("gpu0"), p.Rate("spine0"), p.Rate("spine1")})
	assert.Equal(t, 8, p.MaxLanes)
	assert.EqualValues(t, 6, p.Tables.HighLimit)
}

func TestSwitchMapGivesTheSameAddresses(t *testing.T) {
	m, err := topology.LoadSwitchMap("testdata/switches")
	require.NoError(t, err)
	for name, want := range map[string][]string{
		"leaf0":  {"192.0.2.1:7400"},
		"leaf1":  {"192.0.2.2:7400"},
		"spine0": {"spine0.example.com:7400"},
		"spine1": {"198.51.100.2:7400", "[2001:db8::2]:7401"},
	} {
		assert.Equal(t, want, m.Addresses(name))
	}
}

func TestRecorderFilesOpenWhole(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join("testdata/recorder", recorder.Pattern))
	require.NoError(t, err)
	require.Len(t, paths, 2)
	for _, path := range paths {
		file, err := recorder.Read(bytes.NewReader(read(t, path)))
		require.NoError(t, err)
		var again bytes.Buffer
		require.NoError(t, file.Write(&again))
		assertKept(t, path, again.Bytes())
	}
}

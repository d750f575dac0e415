package recorder

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/text/printable"
	"github.com/braid-collectives/braid/wire"
)

func fileOf(rank int, culprit string) *File {
	return &File{
		Format: format, Version: version, Job: "demo", Epoch: "00ff", Rank: rank, Size: 4, Time: time.Unix(1000, 0).UTC(),
		Verdicts:   []faulttol.Verdict{{Kind: faulttol.HungInside, Culprit: culprit}},
		Operations: []Operation{{Number: 1, Call: "Barrier", Started: time.Unix(990, 0).UTC()}},
		Reports:    []wire.Report{{From: wire.Party{Rank: wire.Rank(rank)}, Hops: []wire.HopReport{{To: wire.Party{Rank: 3}, Packets: 7}}}},
	}
}

func textOf(t testing.TB, f *File) string {
	var b strings.Builder
	require.NoError(t, f.Write(&b))
	return b.String()
}

func TestASavedFileReadsBackHoweverItWasCopied(t *testing.T) {
	path, err := fileOf(1, "rank 3").Save(t.TempDir() + "/new")
	require.NoError(t, err)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, text := range []string{string(data), "\ufeff" + strings.ReplaceAll(string(data), "\n", "\r\n"), `{"new": 1,` + string(data[1:])} {
		f, err := Read(strings.NewReader(text))
		require.NoError(t, err)
		require.Equal(t, fileOf(1, "rank 3"), f)
	}
}

func TestBadFilesAreRefusedWithTheReason(t *testing.T) {
	good := textOf(t, fileOf(1, "rank 3"))
	for text, why := range map[string]string{
		good[:200]: "not a whole recorder file", `{}`: "its format", strings.Repeat(" ", maxSize+1): "over 4 MiB",
		`{"format": "braid-recorder", "version": 2, "rank": "one"}`: "version 2",
		strings.Replace(good, `"size": 4`, `"size": 1`, 1):          "rank 1 out of 1",
	} {
		_, err := Read(strings.NewReader(text))
		require.ErrorContains(t, err, why)
	}
}

func TestTheRankThatWasCutOffIsOutvoted(t *testing.T) {
	other := fileOf(0, "rank 2")
	other.Epoch, other.Time = "0100", other.Time.Add(time.Hour)
	all := Diagnose([]*File{other, fileOf(0, "ranks 1-3"), fileOf(1, "rank 0"), fileOf(2, "rank 0")})
	require.Len(t, all, 2)
	require.Equal(t, "rank 0", all[0].Verdicts[0].Culprit)
	require.Len(t, all[0].Matrix, 3)
	require.Equal(t, "rank 2", all[1].Verdicts[0].Culprit)
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(textOf(f, fileOf(1, "rank \x1b[2J"))))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Read(bytes.NewReader(data))
		if err != nil {
			return
		}
		for _, v := range Diagnose([]*File{file})[0].Verdicts {
			require.Equal(t, printable.Text(v.String(), 1<<20), v.String())
		}
	})
}

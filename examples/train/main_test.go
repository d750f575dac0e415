package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/examples/internal/jobtest"
)

func TestMain(m *testing.M) { jobtest.Main(m, main) }

func write(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "text.txt")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestFourRanksLearnWhatOneDoes(t *testing.T) {
	args, alone := jobtest.Small(t)
	require.Contains(t, jobtest.Run(t, 1, args...)[0], "merged nothing")
	args, together := jobtest.Small(t)
	report := jobtest.Run(t, 4, args...)[0]

	var first, last float64
	_, losses, _ := strings.Cut(report, "\nloss")
	_, err := fmt.Sscanf(losses, "%f at first, %f at last", &first, &last)
	require.NoError(t, err)
	require.Less(t, last, 0.7*first)
	require.Regexp(t, `merged \d+ blocks into \d+`, report)
	jobtest.RequireIdentical(t, report, 4, together)
	jobtest.RequireClose(t, alone, together)
}

func TestACodeCarriesTheGradientsAndLearnsAsMuch(t *testing.T) {
	heldOut := map[string]float64{}
	for code, share := range map[string]string{"none": "0.0%", "int8": "100.0%"} {
		args, weights := jobtest.Small(t)
		report := jobtest.Run(t, 3, append(args, "-compress", code, "-steps=20")...)[0]
		require.Contains(t, report, "carried "+share)
		jobtest.RequireIdentical(t, report, 3, weights)
		var loss float64
		_, line, _ := strings.Cut(report, "\nheld-out")
		_, err := fmt.Sscanf(line, " loss %f", &loss)
		require.NoError(t, err)
		heldOut[code] = loss
	}
	require.Less(t, heldOut["none"], 5.4) // a guess has 5.55
	require.InEpsilon(t, heldOut["none"], heldOut["int8"], 0.02)
}

func TestRanksMustAgree(t *testing.T) {
	const text = "the rays of light\nthat differ in colour\n"
	for name, c := range map[string]struct {
		args []string
		want string
	}{
		"text":    {[]string{"-text", write(t, strings.ToUpper(text))}, "ranks 0 and 1 read different texts"},
		"options": {[]string{"-text", write(t, text), "-hidden=9"}, "ranks 0 and 1 were given different options"},
		"no text": {[]string{"-text", write(t, "")}, "is empty"},
	} {
		t.Run(name, func(t *testing.T) {
			job := jobtest.New(t, 2)
			usual, odd := job.Start(0, "-text", write(t, text)), job.Start(1, c.args...)
			require.Contains(t, usual.Fails(), c.want)
			require.Contains(t, odd.Fails(), c.want)
		})
	}
	t.Run("but not on line ends", func(t *testing.T) {
		job := jobtest.New(t, 2)
		clean := job.Start(0, "-steps=2", "-batch=1", "-text", write(t, text))
		marked := job.Start(1, "-steps=2", "-batch=1", "-text", write(t, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")))
		clean.Succeeds()
		marked.Succeeds()
	})
}

func TestBadArgumentsAreNamed(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent", "file")
	for want, args := range map[string][]string{
		"-batch is 0":                          {"-batch=0"},
		"-hidden is 99999999":                  {"-hidden=99999999"},
		`-compress is "fp8"`:                   {"-compress=fp8"},
		"-rate is NaN":                         {"-rate=NaN"},
		`unexpected argument "book.txt"`:       {"book.txt"},
		"cannot read the text":                 {"-text", absent},
		"is too short":                         {"-text", write(t, "light")},
		"cannot save the weights to " + absent: {"-save", absent},
	} {
		require.Contains(t, jobtest.New(t, 1).Start(0, args...).Fails(), want)
	}
}

func TestInterruptStopsEveryRank(t *testing.T) {
	args, weights := jobtest.Small(t)
	args = append(args, "-steps=1000000000")
	job := jobtest.New(t, 2)
	first, second := job.Start(0, args...), job.Start(1, args...)
	first.Await("step 1/")
	second.Signal(os.Interrupt)
	second.Fails()
	require.Contains(t, first.Fails(), "rank 1")
	require.NoFileExists(t, weights)
}

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// With this variable set the test binary is braid-bench, and so are the ranks that it starts.
const beProgram = "BRAID_BENCH_BE_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(beProgram) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// command prepares a run of the program, which must leave no temporary files.
func command(t *testing.T, line string, more ...string) *exec.Cmd {
	temp := t.TempDir()
	t.Cleanup(func() {
		left, _ := filepath.Glob(filepath.Join(temp, "braid-bench-*"))
		assert.Empty(t, left)
	})
	cmd := exec.CommandContext(t.Context(), os.Args[0], append(strings.Fields(line), more...)...)
	cmd.Env = append(os.Environ(), beProgram+"=1", "TMPDIR="+temp, "GORACE=atexit_sleep_ms=0")
	return cmd
}

func succeed(t *testing.T, line string, more ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := command(t, line, more...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s%s", out, &stderr)
	return string(out)
}

// rows gives the fields of every line that is not a comment.
func rows(table string) (fields [][]string) {
	for line := range strings.Lines(table) {
		if !strings.HasPrefix(line, "#") {
			fields = append(fields, strings.Fields(line))
		}
	}
	return fields
}

func TestASweepShowsTheErrorOfItsCode(t *testing.T) {
	t.Setenv("BRAID_TRANSPORT", "^shm")
	table := succeed(t, "--ranks 2 --compress int4 -b 32K -e 64K -n 1 -w 0 -c 0")
	assert.Regexp(t, `e-1\d +0.0%\n.* \d\.\d\de-02 +100.0%\n`, table)
}

func TestBadFlagsNameTheirCause(t *testing.T) {
	for line, want := range map[string]string{
		"--colour":                          "unknown flag --colour",
		"-b lots":                           `"lots" is not a size`,
		"-b 2M -e 1M":                       "(-b 2MiB) is above the last (-e 1MiB)",
		"-f 1":                              "-f must be at least 2",
		"-i 0":                              "-i must be at least 1",
		"-i 1":                              "take a larger step",
		"-f 2 -i 8":                         "can't be used together",
		"-n 0":                              "-n must be from 1",
		"-d float8":                         `"float8" is not a type: choose int8,`,
		"--compress fp8":                    `"fp8" is not one of none, bf16`,
		"--compress int8 -d half":           "is for reductions of -d float",
		"compare --contenders gloo-bf16":    "are for --collective ddp",
		"-o xor":                            `"xor" is not an op`,
		"-d int32 -o avg":                   "for floats only",
		"-e 900T":                           "ask for a smaller size",
		"--collective gossip":               "not one of allreduce, broadcast",
		"--collective gather --mode fused":  "is for allreduce",
		"--collective sendrecv --ranks 1":   "needs two ranks",
		"--reproducible -o prod":            "cannot be --reproducible",
		"compare --per-host 3":              "do not divide evenly",
		"compare --collective allgather":    "8B is not a whole number of float32 for each of 8 ranks",
		"compare --contenders fused":        "8B is not a whole number of pieces of 4KiB",
		"compare --nic --rate none":         "needs shaped links",
		"compare --network host --topology": "has no links",
		"soak reproducible --runs 0":        "--runs must be from 1",
		"--ranks 0":                         "--ranks must be from 1",
		"--ranks 2 -r 2":                    "choose a rank from 0 to 1",
		"--no-switch":                       "goes with --ranks",
		"compare --network ring":            "--network must be one of",
		"compare --network clos --ranks 7":  "do not divide evenly",
		"compare --network host --contenders tcp":             "has no links",
		"compare --contenders tcp --switchd-flags=--log=warn": "none of the contenders runs switchd",
		"compare --sizes 1M..8":                               "runs backwards",
		"compare --sizes 8..1T":                               "--sizes must be from",
		"compare --sizes 8..1M -f 1":                          "--factor must be from 2",
		"compare --most-iters 2":                              "--most-iters must be from 3",
		"compare --contenders direct --json absent/a.json":    "--json: open absent/a.json",
		"compare --rate 250":                                  "is not a rate",
		"compare --mtu 10":                                    "MTU of 10",
		"compare --sizes 8,6":                                 "6B is not a positive multiple of 4",
		"compare --contenders nccl":                           "--contenders must be one of",
		"compare --contenders gloo --loss 1":                  "must include braid",
		"compare --switchd ./absent":                          "no switchd",
		"compare --firewall --network host":                   "applies to links",
		"compare --firewall --loss 1":                         "lets none through",
		"compare --firewall --contenders tcp,gloo":            "must include braid or streamed",
		"compare --rank-cores=-1":                             "--rank-cores must be from 0",
		"compare --share-cores":                               "goes with --rank-cores",
		"compare --switchd-cores 1 --contenders tcp":          "none of the contenders runs switchd",
		"rates --rates 250":                                   `--rates: "250" is not a rate`,
		"rates --ranks 2,1 --contenders tcp":                  "--ranks must be from 2",
		"rates --contenders tcp --svg absent/a.svg":           "--svg: open absent/a.svg",
		"rates --from a.json --json b.json":                   "--from measures nothing",
		"cores --from main.go":                                "main.go: line 1: not JSON",
		"plot absent.json":                                    "open absent.json: no such file",
		"plot main.go":                                        "main.go: line 1: not JSON",
		"paths":                                               "expected one of",
		"paths ecmp --ranks 7":                                "do not divide evenly",
		"paths ecmp --runs 0":                                 "--runs must be from 1",
		"paths ecmp --slow 20":                                `--slow: "20" is not a rate`,
		"paths ecmp --contenders mpi":                         "--contenders must be one of",
		"paths rails --rate none":                             `--rate: "none" is not a rate`,
		"paths rails --cut-rail 2":                            "--cut-rail must be from 0 to 1",
		"paths tcp -n 0":                                      "-n must be from 1",
		"paths tcp --switchd ./absent":                        "no switchd",
		"paths congested --every 1ms":                         "--every must be from 100ms",
		"paths congested --policies random":                   "--policies must be one of",
		"paths failover --size 6":                             "not a positive multiple",
		"paths failover --repeats 0":                          "--repeats must be from 1",
		"soak":                                                "expected one of",
		"soak switch-kill --kills 0":                          "--kills must be from 1",
		"soak shrink --ranks 2":                               "--ranks must be from 3",
		"soak loss --loss 90":                                 "--loss must be from 0 to 50",
		"soak footprint --size 0":                             "not a positive multiple",
		"soak footprint --size 4 --switchd ./x":               "no switchd",
	} {
		var out strings.Builder
		assert.ErrorContains(t, run(t.Context(), strings.Fields(line), &out), want, line)
		assert.Empty(t, out.String(), line)
	}
}

func TestSweepThroughASwitch(t *testing.T) {
	file := filepath.Join(t.TempDir(), "results.json")
	out := succeed(t, "--ranks 3 -b 10 -e 1M -f 300 -n 3 -w 1 -m 2 -J", file)
	table := rows(out)
	require.Len(t, table, 3, out)
	assert.Equal(t, []string{"8", "2", "float", "sum", "-1"}, table[0][:5])
	assert.Len(t, table[2], 13)
	assert.Contains(t, out, "# Out of bounds values : 0 OK\n")
	assert.NotContains(t, out, "# Merged by switches   : 0 of")

	var results struct {
		Ranks   int
		Results []struct {
			Size    int
			InPlace struct {
				Time, P50 float64
				P90       *float64
				Samples   int
			} `json:"in_place"`
		}
	}
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &results))
	require.Len(t, results.Results, 3)
	assert.Equal(t, 3, results.Ranks)
	assert.Equal(t, 900_000, results.Results[2].Size)
	assert.Equal(t, table[2][9], fmt.Sprintf("%.1f", results.Results[2].InPlace.Time))
	inPlace := results.Results[2].InPlace
	assert.Equal(t, inPlace.Time, inPlace.P50)
	assert.Equal(t, 3, inPlace.Samples)
	assert.Nil(t, inPlace.P90)
}

func TestEveryTypeAndOpWithoutASwitch(t *testing.T) {
	out := succeed(t, "--ranks 3 --no-switch -d all -o all -b 5000 -e 5000 -n 1 -w 0 -c 0")
	assert.Len(t, rows(out), 52)
	assert.Contains(t, out, "# Merged by switches   : 0 of")
}

func TestBroadcastFromEveryRoot(t *testing.T) {
	table := rows(succeed(t, "--ranks 2 --collective broadcast -r all -d half -b 0 -e 9000 -i 9000 -n 1 -w 0"))
	require.Len(t, table, 4)
	assert.Equal(t, []string{"9000", "4500", "half", "none", "1"}, table[3][:5])
}

func TestPartsAreCountedAsInNCCLTests(t *testing.T) {
	table := rows(succeed(t, "--ranks 3 --collective reduce-scatter --reproducible -o all --mode async -m 3 -b 4000 -e 4000 -n 1 -w 0"))
	require.Len(t, table, 4)
	assert.Equal(t, []string{"3996", "333", "float", "sum", "-1"}, table[0][:5])
}

func TestWithoutALauncherItIsAGroupOfOne(t *testing.T) {
	assert.Contains(t, succeed(t, "-e 64"), "nRanks 1 ")
}

func TestARankThatFailsFailsTheRun(t *testing.T) {
	out, err := command(t, "--ranks 2 -J", filepath.Join(t.TempDir(), "absent", "results.json")).CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(out), "no such file or directory")
}

func buildSwitchd(t *testing.T) string {
	t.Helper()
	switchd := filepath.Join(t.TempDir(), "switchd")
	out, err := exec.Command("go", "build", "-o", switchd, "github.com/braid-collectives/braid/switchd").CombinedOutput()
	require.NoError(t, err, "%s", out)
	return switchd
}

func TestSwitchdGetsItsFlags(t *testing.T) {
	testnet.Require(t)
	out, err := command(t, "compare --ranks 2 --contenders switched --switchd", buildSwitchd(t), "--switchd-flags=--policy static --colour").CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(out), "unknown flag --colour")
}

func TestCtrlCEndsAComparisonAndRemovesItsNetwork(t *testing.T) {
	testnet.Require(t)
	cmd := command(t, "compare --ranks 2 --contenders direct --sizes 8 --rounds 1000")
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	lines := bufio.NewScanner(stderr)
	require.True(t, lines.Scan())
	require.Contains(t, lines.Text(), "round 1 of 1000: Braid direct done")
	namespaces := func() []string {
		found, _ := filepath.Glob(fmt.Sprintf("/var/run/netns/braid-%d-*", cmd.Process.Pid))
		return found
	}
	require.Len(t, namespaces(), 3)

	require.NoError(t, cmd.Process.Signal(syscall.SIGINT))
	last := ""
	for lines.Scan() {
		last = lines.Text()
	}
	assert.Contains(t, last, "interrupt")
	assert.Error(t, cmd.Wait())
	assert.Empty(t, namespaces())
}

// Braid-sim runs the simulator on as many seeds as asked, and prints how often each fault was injected.
package main

import (
	"fmt"
	"log/slog"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/alecthomas/kong"

	"github.com/braid-collectives/braid/bench/internal/sim"
)

func main() {
	var flags struct {
		First   uint64 `default:"1" help:"The first seed."`
		Seeds   uint64 `default:"10000" help:"How many seeds to run."`
		Verbose bool   `help:"Run the first seed alone, with its scenario and the log of every machine."`
	}
	kong.Parse(&flags, kong.Name("braid-sim"), kong.Description("Check Braid's promises under simulated faults."))
	if flags.Verbose {
		exit(replay(flags.First))
	}
	debug.SetGCPercent(1600) // runs are short and their heaps tiny
	began := time.Now()
	counts, violation := sim.Sweep(flags.First, flags.Seeds)
	if violation != nil {
		exit(violation)
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		fmt.Printf("%12d  %s\n", counts[name], name)
	}
	fmt.Printf("%d seeds from %d without a violation, in %v\n", flags.Seeds, flags.First, time.Since(began).Round(time.Second))
}

func replay(seed uint64) error {
	scenario := sim.Generate(seed)
	fmt.Printf("%+v\nWays: %+v\n", scenario, scenario.Ways)
	withoutWallClock := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	_, err := sim.Run(scenario, slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: withoutWallClock})))
	return err
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "braid-sim:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Package allreduce sums, averages and broadcasts tensors among the processes of a training job.
//
// Each process joins once, and then all make the same calls in the same order:
//
//	g, err := allreduce.Join(ctx, allreduce.Config{}) // unset fields come from the environment
//	if err != nil {
//		return err
//	}
//	defer g.Close()
//	err = allreduce.Avg(ctx, g, gradients)
//
// With a switchd, each rank sends a tensor once and receives it once. Without one, or when it dies, the
// ranks exchange the same packets directly.
//
// # Promises
//
// Each rank's values are in a result exactly once, and all ranks that succeed hold identical bytes. Float
// sums depend on the order in which packets arrive, so they may differ by rounding from run to run,
// unless Config.Reproducible is set. A [Code] trades their precision for speed, and is never on by default.
//
// Every call ends: with its result, with its context's error, or with a [*RankLostError], [*TimeoutError],
// [*MismatchError] or [*AbortError] that names the rank at fault. Any of these breaks the group for all
// ranks, and later calls fail until [Group.Shrink] makes a new one. A call that is refused for its own
// arguments breaks nothing, and does not count as made.
//
// Once a call has returned, its buffers are neither read nor written. After an error dst is undefined;
// a src apart from dst is never written.
package allreduce

#include "timings.h"

#include <stdlib.h>
#include <string.h>

#include "operation.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

const size_t timed_sizes[SIZES] = {8, 2 * KIB, 32 * KIB, 256 * KIB, MIB, 4 * MIB, 16 * MIB};

/* From this size on, one that takes so long is limited by bandwidth, and stands for all larger ones. */
#define BULK_SIZE MIB
#define BULK_TIME (20 * MILLISECOND)

/* Below this size a call's time is mostly the scheduler's. */
#define SMALL_SIZE (32 * KIB)

/* A sample is of calls in a row, since a short one may fit a link's buffers. A contest has few rounds if they are long. */
#define ROUND_TIME (50 * MILLISECOND)
#define CONTEST_TIME (400 * MILLISECOND)

enum { MOST_CALLS = 16, FEWEST_ROUNDS = 2, MOST_ROUNDS = 6 };

#define FAILED INT64_MAX

struct bench {
	MPI_Comm comm;
	braid_group group;
	int rank;
	float *send, *receive;
	bool failed; /* on any rank */
};

/* Returns the longest of the ranks' times. That also lines them up for the next sample. */
static nanoseconds agree(struct bench *bench, nanoseconds time)
{
	mpi.Allreduce(MPI_IN_PLACE, &time, 1, MPI_INT64_T, MPI_MAX, bench->comm);
	bench->failed = bench->failed || time == FAILED;
	return time;
}

static bool by_mpi(const struct bench *bench, const struct call *call)
{
	switch (call->collective) {
	case BARRIER:
		return mpi.Barrier(bench->comm) == MPI_SUCCESS;
	case REDUCE:
		return mpi.Reduce(bench->send, bench->receive, call->count, MPI_FLOAT, MPI_SUM, 0, bench->comm) == MPI_SUCCESS;
	default:
		return mpi.Allreduce(bench->send, bench->receive, call->count, MPI_FLOAT, MPI_SUM, bench->comm) == MPI_SUCCESS;
	}
}

static bool by_braid(const struct bench *bench, const struct call *call)
{
	bool receives = call->collective == ALLREDUCE || bench->rank == 0;
	struct operation operation = operation_start(bench->group, call, bench->send, bench->receive, receives);
	return operation_wait(&operation) == BRAID_OK;
}

static nanoseconds sample(struct bench *bench, const struct call *call, int calls, __typeof__(by_mpi) *perform)
{
	bool failed = false;
	nanoseconds began = now();
	for (int i = 0; i < calls; i++)
		failed |= !perform(bench, call);
	return agree(bench, failed ? FAILED : now() - began) / calls;
}

static nanoseconds least(nanoseconds a, nanoseconds b)
{
	return a < b ? a : b;
}

static bool wins_by_a_tenth(nanoseconds braid, nanoseconds other)
{
	return braid < other - other / 10;
}

/* The two libraries in turn, at one call. */
struct contest {
	struct call call;
	int calls; /* in a sample */
	int rounds, losses;
	nanoseconds spent;
	struct timing best; /* other work only ever lengthens a sample */
};

static void play_round(struct bench *bench, struct contest *contest)
{
	nanoseconds mpi_time = sample(bench, &contest->call, contest->calls, by_mpi);
	nanoseconds braid_time = sample(bench, &contest->call, contest->calls, by_braid);
	if (bench->failed)
		return;
	contest->best.mpi = least(contest->best.mpi, mpi_time);
	contest->best.braid = least(contest->best.braid, braid_time);
	contest->rounds++;
	contest->losses += !wins_by_a_tenth(braid_time, mpi_time);
	contest->spent += contest->calls * (mpi_time + braid_time);
}

/* Best times say little of small calls, and a wrong choice of MPI only forgoes a gain. So Braid may lose only once. */
static bool is_forfeit(const struct contest *contest)
{
	return contest->call.bytes < SMALL_SIZE && contest->losses > 1;
}

static bool is_over(const struct contest *contest)
{
	struct timing best = contest->best;
	bool far_apart = best.braid / 3 < best.mpi / 4 || best.braid / 2 > best.mpi;
	if (contest->rounds < FEWEST_ROUNDS)
		return false;
	if (contest->rounds == MOST_ROUNDS || contest->spent > CONTEST_TIME || is_forfeit(contest))
		return true;
	return far_apart && contest->call.bytes >= SMALL_SIZE;
}

static struct timing time_both(struct bench *bench, enum collective collective, size_t bytes)
{
	const struct contest fresh = {
		.call = call_reduction(collective, bytes / sizeof(float), MPI_FLOAT, MPI_SUM),
		.calls = 1,
		.best = {.mpi = INT64_MAX, .braid = INT64_MAX},
	};
	struct contest contest = fresh;
	play_round(bench, &contest);
	int calls = least(ROUND_TIME / (1 + contest.spent), MOST_CALLS);
	if (calls > 1) {
		contest = fresh;
		contest.calls = calls;
	}
	while (!is_over(&contest) && !bench->failed)
		play_round(bench, &contest);
	contest.best.braid_wins = wins_by_a_tenth(contest.best.braid, contest.best.mpi) && !is_forfeit(&contest);
	return contest.best;
}

/* The buffers are touched, so that no contestant pays for their pages. Unless every rank has them, it is false on all. */
static bool make_buffers(struct bench *bench, size_t bytes)
{
	free(bench->send);
	bench->send = malloc(2 * bytes);
	if (bench->send) {
		bench->receive = bench->send + bytes / sizeof(float);
		memset(bench->send, 0x3f, 2 * bytes);
	}
	agree(bench, bench->send ? 0 : FAILED);
	return !bench->failed;
}

static void climb(struct bench *bench, struct timings *timings, enum collective collective)
{
	for (int i = 0; i < SIZES && !bench->failed; i++) {
		if (!make_buffers(bench, timed_sizes[i]))
			return;
		struct timing timing = time_both(bench, collective, timed_sizes[i]);
		timings->of[collective][i] = timing;
		timings->sizes[collective]++;
		if (collective == BARRIER || (timed_sizes[i] >= BULK_SIZE && (timing.mpi >= BULK_TIME || timing.braid >= BULK_TIME)))
			return;
	}
}

bool timings_measure(struct timings *timings, MPI_Comm comm, braid_group group)
{
	struct bench bench = {.comm = comm, .group = group};
	mpi.Comm_rank(comm, &bench.rank);
	agree(&bench, 0); /* a late rank is no part of the cost */

	struct timings fresh = {0};
	nanoseconds began = now();
	for (enum collective collective = 0; collective < COLLECTIVES; collective++)
		climb(&bench, &fresh, collective);
	fresh.cost = agree(&bench, now() - began);
	free(bench.send);
	if (!bench.failed)
		*timings = fresh;
	return !bench.failed;
}

/* In integers, since ranks must come to the same figure whatever their rounding modes. */
static nanoseconds scaled(nanoseconds below, nanoseconds above, size_t bytes, size_t above_bytes)
{
	__int128 time = (__int128)above * bytes / above_bytes;
	return time < below ? below : time > 3600 * SECOND ? 3600 * SECOND : (nanoseconds)time;
}

struct timing timings_estimate(const struct timings *timings, const struct call *call)
{
	int last = timings->sizes[call->collective] - 1, low = 0;
	while (low < last && timed_sizes[low + 1] <= call->bytes)
		low++;
	int high = low < last && timed_sizes[low] < call->bytes ? low + 1 : low;
	const struct timing *below = &timings->of[call->collective][low], *above = &timings->of[call->collective][high];
	return (struct timing){
		.mpi = scaled(below->mpi, above->mpi, call->bytes, timed_sizes[high]),
		.braid = scaled(below->braid, above->braid, call->bytes, timed_sizes[high]),
		.braid_wins = below->braid_wins && above->braid_wins,
	};
}

#include "timings.h"

#include <stdlib.h>
#include <string.h>

#include "operation.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

const size_t timed_sizes[SIZES] = {8, 64, 512, 4 * KIB, 32 * KIB, 256 * KIB, MIB, 4 * MIB, 16 * MIB};

/* From this size on, one that takes so long is limited by bandwidth, and stands for all larger ones. */
#define BULK_SIZE MIB
#define BULK_TIME (20 * MILLISECOND)

/* Calls below this size run several in a row, to be long enough to time. */
#define LARGE_SIZE (64 * KIB)

enum { SMALL_CALLS = 8 };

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

/* Times each library once, and keeps the best of each so far. Reports whether Braid has won this round. */
static bool play_round(struct bench *bench, const struct call *call, int calls, struct timing *best)
{
	nanoseconds mpi_time = sample(bench, call, calls, by_mpi);
	nanoseconds braid_time = sample(bench, call, calls, by_braid);
	best->mpi = least(best->mpi, mpi_time);
	best->braid = least(best->braid, braid_time);
	return wins_by_a_tenth(braid_time, mpi_time);
}

/* Small calls are at the scheduler's mercy, and a wrong choice of MPI only forgoes a gain. So Braid must win time after time. */
static void contest_small(struct bench *bench, const struct call *call, struct timing *timing)
{
	enum { WINS = 6, LOSSES = 2 };
	int wins = 0;
	for (int round = 0; wins < WINS && round - wins < LOSSES && !bench->failed; round++)
		wins += play_round(bench, call, SMALL_CALLS, timing);
	timing->braid_wins = wins == WINS && timing->braid < timing->mpi;
}

/* Other work only ever lengthens a large call, as does making connections. So the best times decide, sooner if far apart. */
static void contest_large(struct bench *bench, const struct call *call, struct timing *timing)
{
	enum { FEWEST = 2, MOST = 5 };
	bool clear = false;
	for (int round = 0; round < (clear ? FEWEST : MOST) && !bench->failed; round++) {
		play_round(bench, call, 1, timing);
		clear = timing->braid / 3 < timing->mpi / 4 || timing->braid / 2 > timing->mpi;
	}
	timing->braid_wins = wins_by_a_tenth(timing->braid, timing->mpi);
}

static struct timing contest(struct bench *bench, enum collective collective, size_t bytes)
{
	struct call call = call_reduction(collective, bytes / sizeof(float), MPI_FLOAT, MPI_SUM);
	struct timing timing = {.mpi = INT64_MAX, .braid = INT64_MAX};
	if (bytes < LARGE_SIZE)
		contest_small(bench, &call, &timing);
	else
		contest_large(bench, &call, &timing);
	return timing;
}

/* The buffers are touched, so that no contestant pays for their pages. */
static void make_buffers(struct bench *bench, size_t bytes)
{
	free(bench->send);
	bench->send = malloc(2 * bytes);
	if (bench->send) {
		bench->receive = bench->send + bytes / sizeof(float);
		memset(bench->send, 0x3f, 2 * bytes);
	}
	agree(bench, bench->send ? 0 : FAILED);
}

static void climb(struct bench *bench, struct timings *timings, enum collective collective)
{
	for (int i = 0; i < SIZES && !bench->failed; i++) {
		make_buffers(bench, timed_sizes[i]);
		struct timing timing = contest(bench, collective, timed_sizes[i]);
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

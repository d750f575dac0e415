#include "report.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "log.h"

enum { IALLREDUCE = COLLECTIVES, FUNCTIONS };

static const char *const names[FUNCTIONS] = {
	[ALLREDUCE] = "MPI_Allreduce", [REDUCE] = "MPI_Reduce", [BARRIER] = "MPI_Barrier", [IALLREDUCE] = "MPI_Iallreduce"};

enum { CALLS, TAKEN, BYTES, COUNTERS };

/* Rank 0 of each communicator counts for it, so the sum over the job has each call once. */
static _Atomic uint64_t counters[FUNCTIONS][COUNTERS], joins;

static bool requested;
static const char *idle_because;
static struct timings timings;

void report_request(const char *why_not)
{
	requested = true;
	idle_because = why_not;
}

void report_call(MPI_Comm comm, const struct call *call, bool taken)
{
	int rank;
	if (!requested || comm == MPI_COMM_NULL || mpi.Comm_rank(comm, &rank) != MPI_SUCCESS || rank != 0)
		return;
	_Atomic uint64_t *counter = counters[call->nonblocking ? IALLREDUCE : call->collective];
	counter[CALLS]++;
	if (taken) {
		counter[TAKEN]++;
		counter[BYTES] += call->bytes;
	}
}

void report_join(void)
{
	joins++;
}

void report_timings(const struct timings *of_world)
{
	timings = *of_world;
}

struct text {
	char words[200];
};

static struct text size_text(uint64_t bytes)
{
	static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
	int unit = 0;
	while (unit < 6 && bytes >> 10 * (unit + 1))
		unit++;
	struct text text;
	snprintf(text.words, sizeof text.words, "%.4g %s", (double)bytes / (double)(UINT64_C(1) << 10 * unit), units[unit]);
	return text;
}

/* As in "; quicker at 8 B to 2 KiB, 256 KiB and more". */
static struct text wins_text(enum collective collective)
{
	struct text text = {""};
	const struct timing *of = timings.of[collective];
	int sizes = timings.sizes[collective];
	for (int i = 0; i < sizes; i++) {
		bool first = i == 0 || !of[i - 1].braid_wins, last = i == sizes - 1 || !of[i + 1].braid_wins;
		if (!of[i].braid_wins || !(first || last))
			continue;
		size_t used = strlen(text.words);
		const char *joint = used == 0 ? "; quicker at " : first ? ", " : " to ";
		if (i == sizes - 1 && !first)
			snprintf(text.words + used, sizeof text.words - used, " and more");
		else
			snprintf(text.words + used, sizeof text.words - used, "%s%.12s%s", joint, size_text(timed_sizes[i]).words,
				 i == sizes - 1 ? " and more" : "");
	}
	if (sizes > 0 && !text.words[0])
		return (struct text){"; MPI is as quick"};
	return collective == BARRIER && text.words[0] ? (struct text){"; quicker"} : text;
}

static void write_function(int function, const uint64_t *counter)
{
	struct text wins = wins_text(function == IALLREDUCE ? ALLREDUCE : function);
	if (function == BARRIER)
		say("%s: Braid took %" PRIu64 " of %" PRIu64 " calls%s", names[function], counter[TAKEN], counter[CALLS], wins.words);
	else
		say("%s: Braid took %" PRIu64 " of %" PRIu64 " calls, %s from each rank%s", names[function], counter[TAKEN],
		    counter[CALLS], size_text(counter[BYTES]).words, wins.words);
}

void report_write(void)
{
	if (!requested)
		return;
	requested = false;
	uint64_t totals[FUNCTIONS][COUNTERS], all_joins = joins;
	for (int function = 0; function < FUNCTIONS; function++)
		for (int i = 0; i < COUNTERS; i++)
			totals[function][i] = counters[function][i];
	mpi.Allreduce(MPI_IN_PLACE, totals, FUNCTIONS * COUNTERS, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
	mpi.Allreduce(MPI_IN_PLACE, &all_joins, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);

	int rank;
	mpi.Comm_rank(MPI_COMM_WORLD, &rank);
	if (rank != 0)
		return;
	if (idle_because) {
		say("Braid took no calls: %s", idle_because);
		return;
	}
	say("communicators joined: %" PRIu64, all_joins);
	for (int function = 0; function < FUNCTIONS; function++)
		if (totals[function][CALLS] > 0)
			write_function(function, totals[function]);
}

/* Which library is quicker for a call, by timing both on scratch buffers. All ranks hold the same figures. */
#ifndef BRAID_MPI_TIMINGS_H
#define BRAID_MPI_TIMINGS_H

#include "call.h"
#include "clock.h"

enum { SIZES = 7 };

/* The bytes of the calls that are timed. A barrier has only the first. */
extern const size_t timed_sizes[SIZES];

struct timing {
	nanoseconds mpi, braid; /* of one call, on the slowest rank */
	bool braid_wins;
};

struct timings {
	struct timing of[COLLECTIVES][SIZES];
	int sizes[COLLECTIVES]; /* how many were timed */
	nanoseconds cost;       /* of timing them all */
};

/* Collective. If Braid fails on any rank it is false on all, and timings is as it was. */
bool timings_measure(struct timings *timings, MPI_Comm comm, braid_group group);
/* Braid wins a call only if it won at the timed sizes on both sides of it. */
struct timing timings_estimate(const struct timings *timings, const struct call *call);

#endif

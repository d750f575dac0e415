#ifndef BRAID_MPI_CLOCK_H
#define BRAID_MPI_CLOCK_H

#include <stdint.h>
#include <time.h>

typedef int64_t nanoseconds;

#define MILLISECOND ((nanoseconds)1000000)
#define SECOND (1000 * MILLISECOND)

static inline nanoseconds now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * SECOND + t.tv_nsec;
}

#endif

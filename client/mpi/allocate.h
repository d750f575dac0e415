#ifndef BRAID_MPI_ALLOCATE_H
#define BRAID_MPI_ALLOCATE_H

#include <stdlib.h>

#include "log.h"

/* For bookkeeping. A rank that went on without it would choose otherwise than its peers, and leave them waiting. */
static inline void *allocated(void *memory)
{
	if (!memory) {
		say("out of memory");
		abort();
	}
	return memory;
}

static inline void *allocate(size_t count, size_t size)
{
	return allocated(calloc(count, size));
}

#endif

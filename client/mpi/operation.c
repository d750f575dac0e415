#include "operation.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "library.h"

/* The longest that MPI's own messages stand still while a rank waits for Braid. */
enum { PAUSE_MS = 1 };

/* An operation that outlasts so many pauses is waiting for a late rank, and gains nothing by spinning. */
enum { MOST_SPINS = 4 };

/*
 * Nothing is ever sent on it. A probe moves no other messages if it finds one, nor in MPICH if its communicator has
 * only one rank.
 */
static MPI_Comm silent;

void operation_setup(void)
{
	mpi.Comm_dup(MPI_COMM_WORLD, &silent);
}

void operation_progress(void)
{
	int found;
	mpi.Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, silent, &found, MPI_STATUS_IGNORE);
}

static void end(struct operation *operation, braid_status status)
{
	if (status == BRAID_OK && operation->result)
		memcpy(operation->result, operation->aligned, operation->bytes);
	free(operation->aligned);
	*operation = (struct operation){.status = status};
}

static bool is_aligned(const void *buffer, const struct call *call)
{
	return (uintptr_t)buffer % (call->bytes / call->count) == 0;
}

/* Alignment may differ between ranks, so it cannot be a reason to leave a call to MPI. */
static braid_status start_reduction(struct operation *operation, braid_group group, const struct call *call, const void *src, void *dst)
{
	if (!is_aligned(src, call) || !is_aligned(dst, call)) {
		operation->aligned = malloc(call->bytes);
		if (!operation->aligned) {
			BRAID(abort, group, "no memory to copy a buffer that is not aligned");
			return BRAID(barrier, group, NULL); /* fails with those words */
		}
		operation->result = dst;
		operation->bytes = call->bytes;
		src = memcpy(operation->aligned, src, call->bytes);
		dst = dst ? operation->aligned : NULL;
	}
	if (call->collective == REDUCE)
		return BRAID(reduce, group, dst, src, call->count, call->type, call->op, call->root, &operation->request);
	return BRAID(allreduce, group, dst, src, call->count, call->type, call->op, &operation->request);
}

struct operation operation_start(braid_group group, const struct call *call, const void *send, void *receive, bool receives)
{
	struct operation operation = {0};
	void *dst = receives ? receive : NULL;
	const void *src = send == MPI_IN_PLACE ? dst : send;
	braid_status status;
	if (call->collective == BARRIER)
		status = BRAID(barrier, group, &operation.request);
	else if (!src || (receives && (!dst || dst == MPI_IN_PLACE)))
		status = BRAID_INVALID;
	else
		status = start_reduction(&operation, group, call, src, dst);
	if (status != BRAID_OK)
		end(&operation, status);
	return operation;
}

bool operation_test(struct operation *operation, bool patient)
{
	if (!operation->request)
		return true;
	braid_status status;
	if (patient && operation->spins < MOST_SPINS) {
		operation->spins++;
		status = BRAID(spin, operation->request, PAUSE_MS);
	} else {
		status = BRAID(wait, operation->request, patient ? PAUSE_MS : 0);
	}
	if (status == BRAID_PENDING)
		return false;
	BRAID(release, operation->request);
	end(operation, status);
	return true;
}

braid_status operation_wait(struct operation *operation)
{
	while (!operation_test(operation, true))
		operation_progress();
	return operation->status;
}

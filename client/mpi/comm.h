/* What is kept with each communicator: its group, and the choice of library for each of its calls. */
#ifndef BRAID_MPI_COMM_H
#define BRAID_MPI_COMM_H

#include <stdatomic.h>

#include "call.h"
#include "settings.h"
#include "timings.h"

/*
 * MPI has all ranks call a communicator's collectives in one order, and one at a time. Everything that the choice
 * reads changes only in those calls, by their equal arguments or by agreement, so it is alike on all ranks and needs no lock.
 */
struct comm {
	MPI_Comm handle;
	int rank, size;
	enum { UNJOINED, JOINED, MPI_ONLY } state;
	braid_group group;
	struct timings timings; /* MPI_COMM_WORLD's, until it has its own */
	nanoseconds forgone;    /* what Braid would have saved, while UNJOINED */
	nanoseconds credit;     /* of time in collectives, before they are timed again */

	/* Another thread may complete a request meanwhile. */
	atomic_int references; /* the attribute, and each request */
	atomic_bool freed;
	atomic_int failure; /* the error code, once the group has broken */

	struct comm *previous, *next; /* among those that have a group */
};

/* Collective over MPI_COMM_WORLD, which it joins. Returns why all calls will go to MPI, or NULL. */
const char *comm_setup(struct settings settings);
/* Leaves every group. All later calls go to MPI. */
void comm_teardown(void);

/* Returns the communicator if the call is Braid's, and NULL if it is MPI's. A blocking call may join it first. */
struct comm *comm_choose(MPI_Comm handle, const struct call *call);

void comm_retain(struct comm *comm);
void comm_release(struct comm *comm);

/* MPI's code for the outcome of an operation that this thread has just seen end. */
int comm_error_code(struct comm *comm, braid_status status);
/* Gives a code other than MPI_SUCCESS to the communicator's error handler. Returns the code. */
int comm_raise(struct comm *comm, int code);

#endif

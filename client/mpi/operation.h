/* One call in Braid's hands, from its start to its result. */
#ifndef BRAID_MPI_OPERATION_H
#define BRAID_MPI_OPERATION_H

#include "call.h"

struct operation {
	braid_request request; /* 0 once it has ended */
	braid_status status;   /* then its outcome; library.error_message has the words, on the thread that saw it end */
	int spins;             /* pauses that were spent spinning */
	void *aligned;         /* stands in for buffers that are not */
	void *result;          /* where that is copied in the end, if anywhere */
	size_t bytes;
};

/* Collective over MPI_COMM_WORLD. Makes the private communicator through which MPI is kept moving. */
void operation_setup(void);
/* Lets MPI move its own messages, on which a peer may be waiting before it makes the call. */
void operation_progress(void);

/* The buffers are as MPI has them; receives says whether this rank gets the result. It may end at once. */
struct operation operation_start(braid_group group, const struct call *call, const void *send, void *receive, bool receives);
/* Waits for a moment, if patient, and reports whether it has ended. The caller must keep MPI moving. */
bool operation_test(struct operation *operation, bool patient);
/* Waits for the end, and keeps MPI moving. */
braid_status operation_wait(struct operation *operation);

#endif

/*
 * To MPI, an MPI_Iallreduce of Braid's is a generalized request, so it mixes with all others. Braid's own threads do
 * the work, but may not call MPI. So whichever call is given the request looks whether it has ended, and tells MPI.
 */
#ifndef BRAID_MPI_REQUESTS_H
#define BRAID_MPI_REQUESTS_H

#include "comm.h"
#include "operation.h"

int requests_add(struct comm *comm, struct operation operation, MPI_Request *request);

/* Those of Braid's among the requests that one call was given. */
struct batch {
	const MPI_Request *requests;
	struct member *members;
	int size;
	bool mixed; /* with active requests of MPI's own */
};

struct batch batch_open(int count, const MPI_Request *requests);
/* Tells MPI of those that have ended, and reports whether any is still running. */
bool batch_poll(struct batch *batch);
/* Passes the time between two polls. */
void batch_pause(struct batch *batch);

/* Where a call that completes several requests puts their outcomes. */
struct outcomes {
	MPI_Status *statuses;
	int count;
	const int *indices; /* the request of each status; NULL if they are in order */
};

/*
 * Ends the batch, after MPI has returned code. Returns that, unless MPI has completed a request that failed. Outcomes
 * is NULL for a call that completes one at most.
 */
int batch_close(struct batch *batch, int code, const struct outcomes *outcomes);

#endif

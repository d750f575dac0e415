/*
 * Every call that completes requests, or looks at them. MPI decides each outcome. A wait is a series of tests for as
 * long as one of Braid's requests is running, since MPI alone would never see that end.
 */
#include "requests.h"

int on_Test(MPI_Request *request, int *done, MPI_Status *status)
{
	struct batch batch = batch_open(1, request);
	batch_poll(&batch);
	return batch_close(&batch, mpi.Test(request, done, status), NULL);
}

int on_Testany(int count, MPI_Request requests[], int *index, int *done, MPI_Status *status)
{
	struct batch batch = batch_open(count, requests);
	batch_poll(&batch);
	return batch_close(&batch, mpi.Testany(count, requests, index, done, status), NULL);
}

int on_Testall(int count, MPI_Request requests[], int *done, MPI_Status statuses[])
{
	struct batch batch = batch_open(count, requests);
	batch_poll(&batch);
	return batch_close(&batch, mpi.Testall(count, requests, done, statuses), &(struct outcomes){statuses, count, NULL});
}

int on_Testsome(int count, MPI_Request requests[], int *done, int indices[], MPI_Status statuses[])
{
	struct batch batch = batch_open(count, requests);
	batch_poll(&batch);
	int code = mpi.Testsome(count, requests, done, indices, statuses);
	return batch_close(&batch, code, &(struct outcomes){statuses, done ? *done : 0, indices});
}

int on_Wait(MPI_Request *request, MPI_Status *status)
{
	struct batch batch = batch_open(1, request);
	while (batch_poll(&batch)) {
		operation_progress();
		batch_pause(&batch);
	}
	return batch_close(&batch, mpi.Wait(request, status), NULL);
}

int on_Waitall(int count, MPI_Request requests[], MPI_Status statuses[])
{
	struct batch batch = batch_open(count, requests);
	while (batch_poll(&batch)) {
		operation_progress();
		batch_pause(&batch);
	}
	return batch_close(&batch, mpi.Waitall(count, requests, statuses), &(struct outcomes){statuses, count, NULL});
}

int on_Waitany(int count, MPI_Request requests[], int *index, MPI_Status *status)
{
	struct batch batch = batch_open(count, requests);
	while (batch_poll(&batch)) {
		int done;
		int code = mpi.Testany(count, requests, index, &done, status);
		if (code != MPI_SUCCESS || done)
			return batch_close(&batch, code, NULL);
		batch_pause(&batch);
	}
	return batch_close(&batch, mpi.Waitany(count, requests, index, status), NULL);
}

static int wait_for_some(struct batch *batch, int count, MPI_Request requests[], int *done, int indices[], MPI_Status statuses[])
{
	while (batch_poll(batch)) {
		int code = mpi.Testsome(count, requests, done, indices, statuses);
		if (code != MPI_SUCCESS || *done != 0)
			return code;
		batch_pause(batch);
	}
	return mpi.Waitsome(count, requests, done, indices, statuses);
}

int on_Waitsome(int count, MPI_Request requests[], int *done, int indices[], MPI_Status statuses[])
{
	struct batch batch = batch_open(count, requests);
	int code = wait_for_some(&batch, count, requests, done, indices, statuses);
	return batch_close(&batch, code, &(struct outcomes){statuses, done ? *done : 0, indices});
}

/* The calls below complete nothing, so a failure is left for the one that does. */
static void look(int count, const MPI_Request *requests)
{
	struct batch batch = batch_open(count, requests);
	batch_poll(&batch);
	batch_close(&batch, MPI_SUCCESS, NULL);
}

int on_Request_get_status(MPI_Request request, int *done, MPI_Status *status)
{
	look(1, &request);
	return mpi.Request_get_status(request, done, status);
}

#if SINCE_MPI_4_1(1) + 0
int on_Request_get_status_all(int count, const MPI_Request requests[], int *done, MPI_Status statuses[])
{
	look(count, requests);
	return mpi.Request_get_status_all(count, requests, done, statuses);
}

int on_Request_get_status_any(int count, const MPI_Request requests[], int *index, int *done, MPI_Status *status)
{
	look(count, requests);
	return mpi.Request_get_status_any(count, requests, index, done, status);
}

int on_Request_get_status_some(int count, const MPI_Request requests[], int *done, int indices[], MPI_Status statuses[])
{
	look(count, requests);
	return mpi.Request_get_status_some(count, requests, done, indices, statuses);
}
#endif

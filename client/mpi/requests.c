#include "requests.h"

#include <pthread.h>
#include <sched.h>
#include <search.h>
#include <string.h>

#include "allocate.h"

struct request {
	MPI_Request handle; /* first, as the key of the tree */
	struct comm *comm;
	struct operation operation;
	bool complete; /* MPI has been told */
	int error;
	atomic_int references; /* MPI's, and that of a batch */
};

struct member {
	int index;
	struct request *request;
};

/* The lock is never held over a call to MPI, which may call back. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree;
static atomic_int in_tree;

static int compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(MPI_Request));
}

static void release(struct request *request)
{
	if (--request->references > 0)
		return;
	if (request->complete) { /* or it was freed while active, which MPI forbids, and Braid may still write to it */
		comm_release(request->comm);
		free(request);
	}
}

/* A failure is not returned here, since MPI would give it to the handler of another communicator. */
static int on_query(void *state, MPI_Status *status)
{
	(void)state;
	status->MPI_SOURCE = MPI_ANY_SOURCE;
	status->MPI_TAG = MPI_ANY_TAG;
	mpi.Status_set_cancelled(status, 0);
	return mpi.Status_set_elements(status, MPI_BYTE, 0);
}

/* MPI calls this before it uses the handle again. */
static int on_free(void *state)
{
	pthread_mutex_lock(&lock);
	tdelete(state, &tree, compare);
	pthread_mutex_unlock(&lock);
	in_tree--;
	release(state);
	return MPI_SUCCESS;
}

/* A collective cannot be cancelled. */
static int on_cancel(void *state, int complete)
{
	(void)state, (void)complete;
	return MPI_SUCCESS;
}

static bool test(struct request *request, bool patient)
{
	if (!request->complete && operation_test(&request->operation, patient)) {
		request->error = comm_error_code(request->comm, request->operation.status);
		request->complete = true;
		mpi.Grequest_complete(request->handle);
	}
	return request->complete;
}

int requests_add(struct comm *comm, struct operation operation, MPI_Request *handle)
{
	struct request *request = allocate(1, sizeof *request);
	*request = (struct request){.comm = comm, .operation = operation, .references = 1};
	int code = mpi.Grequest_start(on_query, on_free, on_cancel, request, handle);
	if (code != MPI_SUCCESS) {
		operation_wait(&request->operation); /* the buffers are the caller's again */
		free(request);
		return comm_raise(comm, code);
	}
	request->handle = *handle;
	comm_retain(comm);
	in_tree++;
	pthread_mutex_lock(&lock);
	allocated(tsearch(request, &tree, compare));
	pthread_mutex_unlock(&lock);
	if (!operation.request) /* it has failed already, and only this thread has the words */
		test(request, false);
	return MPI_SUCCESS;
}

struct batch batch_open(int count, const MPI_Request *requests)
{
	struct batch batch = {.requests = requests};
	if (in_tree == 0 || !requests)
		return batch;
	MPI_Request null = MPI_REQUEST_NULL;
	pthread_mutex_lock(&lock);
	for (int i = 0; i < count; i++) {
		struct request **found = tfind(&requests[i], &tree, compare);
		if (!found) {
			batch.mixed = batch.mixed || requests[i] != null;
			continue;
		}
		if (!batch.members)
			batch.members = allocate(count - i, sizeof *batch.members);
		batch.members[batch.size++] = (struct member){i, *found};
		(*found)->references++;
	}
	pthread_mutex_unlock(&lock);
	return batch;
}

bool batch_poll(struct batch *batch)
{
	bool running = false;
	for (int i = 0; i < batch->size; i++)
		running |= !test(batch->members[i].request, false);
	return running;
}

/* MPI's own requests move only while it is called, so beside them this only gives Braid's threads a turn on the core. */
void batch_pause(struct batch *batch)
{
	if (batch->mixed) {
		sched_yield();
		return;
	}
	for (int i = 0; i < batch->size; i++) {
		if (!batch->members[i].request->complete) {
			test(batch->members[i].request, true);
			return;
		}
	}
}

static void put_error(const struct outcomes *outcomes, int index, int error)
{
	for (int i = 0; outcomes->statuses != MPI_STATUSES_IGNORE && i < outcomes->count; i++)
		if ((outcomes->indices ? outcomes->indices[i] : i) == index)
			outcomes->statuses[i].MPI_ERROR = error;
}

/* With MPI_ERR_IN_STATUS every status says how its request went. MPI has filled them in only if it returned that itself. */
static int fail_in_status(const struct outcomes *outcomes, int code, int index, int error)
{
	for (int i = 0; code == MPI_SUCCESS && outcomes->statuses != MPI_STATUSES_IGNORE && i < outcomes->count; i++)
		outcomes->statuses[i].MPI_ERROR = MPI_SUCCESS;
	put_error(outcomes, index, error);
	return MPI_ERR_IN_STATUS;
}

int batch_close(struct batch *batch, int code, const struct outcomes *outcomes)
{
	struct request *failed = NULL;
	for (int i = 0; i < batch->size; i++) {
		struct member member = batch->members[i];
		if (member.request->error == MPI_SUCCESS || batch->requests[member.index] != MPI_REQUEST_NULL)
			continue;
		failed = failed ?: member.request;
		code = outcomes ? fail_in_status(outcomes, code, member.index, member.request->error) : member.request->error;
	}
	if (failed)
		comm_raise(failed->comm, failed->error);
	for (int i = 0; i < batch->size; i++)
		release(batch->members[i].request);
	free(batch->members);
	return code;
}

#include "check.h"

enum { COUNT = 3000, SUMS = 3, MOST = SUMS + 3 };

enum way {
	WAIT, WAITALL, WAITANY, WAITSOME, TEST, TESTALL, TESTANY, TESTSOME, GET_STATUS,
#if MPI_VERSION >= 5
	GET_STATUS_ALL, GET_STATUS_ANY, GET_STATUS_SOME,
#endif
	WAYS
};

static int first_active(int count, const MPI_Request *requests)
{
	int i = 0;
	while (i < count && requests[i] == MPI_REQUEST_NULL)
		i++;
	return i;
}

/* For a request that MPI has just said to be complete. */
static int collect(int done, MPI_Request *request, MPI_Status *status)
{
	int code = done ? MPI_Test(request, &done, status) : MPI_SUCCESS;
	CHECK(!done == (*request != MPI_REQUEST_NULL));
	return code;
}

/* Makes one call towards completing the requests, of which some are active. */
static int advance(enum way way, int count, MPI_Request *requests, MPI_Status *statuses)
{
	int first = first_active(count, requests), done, index, indices[MOST];
	switch (way) {
	case WAIT:
		return MPI_Wait(&requests[first], statuses);
	case WAITALL:
		return MPI_Waitall(count, requests, statuses);
	case WAITANY:
		return MPI_Waitany(count, requests, &index, statuses);
	case WAITSOME:
		return MPI_Waitsome(count, requests, &done, indices, statuses);
	case TEST:
		return MPI_Test(&requests[first], &done, statuses);
	case TESTALL:
		return MPI_Testall(count, requests, &done, statuses);
	case TESTANY:
		return MPI_Testany(count, requests, &index, &done, statuses);
	case TESTSOME:
		return MPI_Testsome(count, requests, &done, indices, statuses);
#if MPI_VERSION >= 5
	case GET_STATUS_ALL:
		MPI_Request_get_status_all(count, requests, &done, statuses);
		return collect(done, &requests[first], statuses);
	case GET_STATUS_ANY:
		MPI_Request_get_status_any(count, requests, &index, &done, statuses);
		return collect(done, &requests[done ? index : first], statuses);
	case GET_STATUS_SOME:
		MPI_Request_get_status_some(count, requests, &done, indices, statuses);
		return collect(done, &requests[done ? indices[0] : first], statuses);
#endif
	default:
		MPI_Request_get_status(requests[first], &done, statuses);
		return collect(done, &requests[first], statuses);
	}
}

static void start(enum taker taker, int *values, int salt, MPI_Comm comm, MPI_Request *request)
{
	fill(values, COUNT, salt);
	expect(taker, IALLREDUCE, comm);
	MPI_Iallreduce(MPI_IN_PLACE, values, COUNT, MPI_INT, MPI_SUM, comm, request);
}

/* Blocking calls come between the sums, and on rank 1 their results are not aligned. */
static void complete_by(enum way way, bool mixed)
{
	static int space[SUMS][COUNT];
	static _Alignas(int) char results[SUMS][sizeof *space + sizeof(int)];
	MPI_Request requests[MOST];
	MPI_Status statuses[MOST];
	int count = 0, from = -1;
	requests[count++] = MPI_REQUEST_NULL;
	if (mixed)
		MPI_Irecv(&from, 1, MPI_INT, (rank + 1) % size, 0, WORLD, &requests[count++]);
	for (int i = 0; i < SUMS; i++) {
		fill(space[i], COUNT, way + i);
		expect(BY_BRAID, IALLREDUCE, WORLD);
		MPI_Iallreduce(space[i], results[i] + (rank == 1), COUNT, MPI_INT, MPI_SUM, WORLD, &requests[count++]);
		if (i == 0)
			sum(BY_BRAID, WORLD, 5);
	}
	if (mixed)
		MPI_Issend(&rank, 1, MPI_INT, (rank + size - 1) % size, 0, WORLD, &requests[count++]);

	while (first_active(count, requests) < count)
		CHECK(advance(way, count, requests, statuses) == MPI_SUCCESS);
	for (int i = 0; i < SUMS; i++)
		CHECK(is_sum(memcpy(space[i], results[i] + (rank == 1), sizeof *space), COUNT, way + i));
	CHECK(!mixed || from == (rank + 1) % size);
}

/* Rank 0 waits for either of two requests. The other ranks make the second possible only once it has the first. */
static void one_before_the_other(enum way way, int first)
{
	static int values[COUNT];
	MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
	MPI_Status statuses[2];
	if (rank == 0) {
		start(BY_BRAID, values, 3, WORLD, &requests[0]);
		MPI_Irecv(NULL, 0, MPI_INT, 1, 0, WORLD, &requests[1]);
	}
	for (int step = 0; step < 2; step++) {
		int which = step ^ first;
		if (rank == 0) {
			advance(way, 2, requests, statuses);
			CHECK(requests[which] == MPI_REQUEST_NULL && (step == 1 || requests[!which] != MPI_REQUEST_NULL));
		} else if (which == 0) {
			start(BY_BRAID, values, 3, WORLD, &requests[0]);
			MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
		} else if (rank == 1) {
			MPI_Ssend(NULL, 0, MPI_INT, 0, 0, WORLD);
		}
		MPI_Bcast(&step, 1, MPI_INT, 0, WORLD);
	}
	CHECK(is_sum(values, COUNT, 3));
}

/* A call that does not block never joins, and a request outlives its communicator. */
static void on_a_new_communicator(void)
{
	static int values[2][COUNT];
	MPI_Request requests[2];
	MPI_Comm copy;
	MPI_Comm_dup(WORLD, &copy);
	start(BY_MPI, values[0], 1, copy, &requests[0]);
	expect(BY_BRAID, BARRIER, copy);
	MPI_Barrier(copy);
	MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
	usleep(rank == 1 ? 50000 : 0);
	start(BY_BRAID, values[1], 2, copy, &requests[1]);
	MPI_Comm_free(&copy);
	MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
	CHECK(is_sum(values[0], COUNT, 1) && is_sum(values[1], COUNT, 2));
}

static void many_in_flight(void)
{
	enum { MANY = 500 };
	static int values[MANY];
	MPI_Request requests[MANY];
	fill(values, MANY, 0);
	for (int i = 0; i < MANY; i++) {
		expect(BY_BRAID, IALLREDUCE, WORLD);
		MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, WORLD, &requests[i]);
	}
	for (int i = 0; i < MANY; i++)
		MPI_Wait(&requests[rank == 0 ? MANY - 1 - i : i], MPI_STATUS_IGNORE);
	CHECK(is_sum(values, MANY, 0));
}

void requests(void)
{
	for (enum way way = 0; way < WAYS; way++) {
		complete_by(way, false);
		complete_by(way, true);
	}
	for (int first = 0; first < 2; first++) {
		one_before_the_other(WAITANY, first);
		one_before_the_other(WAITSOME, first);
	}
	on_a_new_communicator();
	many_in_flight();
}

/* Rank 1 cannot make the call until rank 0, which is in it already, has let MPI answer a send. */
void progress(void)
{
	static int values[COUNT], message[1 << 18];
	for (int way = -2; way <= WAITSOME; way++) {
		MPI_Request receive = MPI_REQUEST_NULL, request;
		MPI_Status status;
		if (rank == 0)
			MPI_Irecv(message, LENGTH(message), MPI_INT, 1, 0, WORLD, &receive);
		if (rank == 1) {
			MPI_Isend(NULL, 0, MPI_INT, 0, 1, WORLD, &receive); /* which any probe of this communicator would find */
			usleep(30000);
			MPI_Ssend(message, LENGTH(message), MPI_INT, 0, 0, WORLD);
		}
		if (way == -2) {
			expect(BY_BRAID, BARRIER, WORLD);
			MPI_Barrier(WORLD);
		} else if (way == -1) {
			sum(BY_BRAID, WORLD, COUNT);
		} else {
			start(BY_BRAID, values, 0, WORLD, &request);
			advance(way, 1, &request, &status);
			CHECK(is_sum(values, COUNT, 0));
		}
		if (rank == 0)
			MPI_Recv(NULL, 0, MPI_INT, 1, 1, WORLD, MPI_STATUS_IGNORE);
		MPI_Wait(&receive, MPI_STATUS_IGNORE);
	}
}

static MPI_Comm blamed;
static int raised, handled;

static void note(MPI_Comm *comm, int *code, ...)
{
	blamed = *comm;
	raised = *code;
	handled++;
}

static void check_raised(MPI_Comm comm, int code)
{
	int class, length;
	char words[MPI_MAX_ERROR_STRING];
	MPI_Error_class(code, &class);
	MPI_Error_string(code, words, &length);
	CHECK(handled == 1 && blamed == comm && raised == code && class == MPI_ERR_OTHER && strstr(words, "rank"));
	handled = 0;
}

/* Unlike counts break a group. MPI_COMM_WORLD keeps its fatal handler, so nothing may be raised there. */
void failures(void)
{
	MPI_Errhandler handler;
	MPI_Comm_create_errhandler(note, &handler);
	for (enum way way = 0; way <= GET_STATUS; way++) {
		MPI_Comm comm;
		MPI_Comm_dup(WORLD, &comm);
		MPI_Comm_set_errhandler(comm, handler);
		sum(BY_BRAID, comm, 1);

		int values[2] = {0}, code = MPI_SUCCESS;
		MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
		MPI_Status statuses[2];
		MPI_Allgather(MPI_IN_PLACE, 0, MPI_INT, (int[8]){0}, 1, MPI_INT, WORLD); /* all have the last result */
		expect(BY_BRAID, IALLREDUCE, comm);
		CHECK(MPI_Iallreduce(MPI_IN_PLACE, values, 1 + (rank == 1), MPI_INT, MPI_SUM, comm, &requests[1]) == MPI_SUCCESS);
		while (requests[1] != MPI_REQUEST_NULL)
			code = advance(way, 2, requests, statuses);
		if (way == WAITALL || way == TESTALL) {
			CHECK(code == MPI_ERR_IN_STATUS && statuses[0].MPI_ERROR == MPI_SUCCESS);
			code = statuses[1].MPI_ERROR;
		} else if (way == WAITSOME || way == TESTSOME) {
			CHECK(code == MPI_ERR_IN_STATUS);
			code = statuses[0].MPI_ERROR;
		}
		check_raised(comm, code);

		expect(BY_BRAID, BARRIER, comm);
		check_raised(comm, MPI_Barrier(comm));
		sum(BY_BRAID, WORLD, 1);
		MPI_Comm_free(&comm);
	}
}

void fatal(void)
{
	int values[2] = {0};
	MPI_Allreduce(MPI_IN_PLACE, values, 1 + (rank == 1), MPI_INT, MPI_SUM, WORLD);
	puts("it returned");
}

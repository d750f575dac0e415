#include <pthread.h>

#include "check.h"

static int on_delete(MPI_Comm self, int key, void *value, void *extra)
{
	(void)self, (void)key, (void)value, (void)extra;
	sum(BY_BRAID, WORLD, 10); /* too late for the totals */
	return MPI_SUCCESS;
}

void communicators(void)
{
	/* Ranks are numbered backwards here, and a root goes by that. */
	MPI_Comm reversed, pair;
	MPI_Comm_split(WORLD, 0, -rank, &reversed);
	int value, total = 0;
	fill(&value, 1, 2);
	expect(BY_BRAID, REDUCE, reversed);
	MPI_Reduce(&value, &total, 1, MPI_INT, MPI_SUM, 0, reversed);
	CHECK(rank == size - 1 ? is_sum(&total, 1, 2) : total == 0);

	MPI_Comm_split(reversed, rank < 2 ? 0 : MPI_UNDEFINED, 0, &pair);
	if (pair != MPI_COMM_NULL) {
		expect(BY_BRAID, ALLREDUCE, pair);
		MPI_Allreduce(&rank, &total, 1, MPI_INT, MPI_SUM, pair);
		CHECK(total == 1);
	}

	/* A duplicate outlives its original. These are never freed. */
	MPI_Comm heir;
	MPI_Comm_dup(reversed, &heir);
	MPI_Comm_free(&reversed);
	sum(BY_BRAID, heir, 100);

	/* Libraries clean up within MPI_Finalize in this way. */
	int key;
	MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, NULL);
	MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
	expect(BY_BRAID, ALLREDUCE, WORLD);
}

/* One small sum cannot pay for a join, which has several. */
void brief(void)
{
	for (int i = 0; i < 1000; i++) {
		MPI_Comm copy;
		MPI_Comm_dup(WORLD, &copy);
		sum(BY_MPI, copy, 1);
		MPI_Comm_free(&copy);
	}
}

/* A process joins 64 at a time, MPI_COMM_WORLD among them. Freeing one makes room for another. */
void hoard(void)
{
	MPI_Comm copies[67];
	for (int i = 1; i < LENGTH(copies); i++) {
		MPI_Comm_dup(WORLD, &copies[i]);
		sum(i < 64 ? BY_BRAID : BY_MPI, copies[i], 1);
	}
	for (int i = 1; i < 4; i++) {
		MPI_Comm_free(&copies[i]);
		MPI_Comm_dup(WORLD, &copies[i]);
		sum(BY_BRAID, copies[i], 1);
	}
}

enum { THREADS = 3, COUNT = 2000 };

static void *work(void *argument)
{
	MPI_Comm *comm = argument;
	for (int round = 0; round < 20; round++) {
		int values[COUNT];
		MPI_Request request;
		sum(BY_BRAID, *comm, 1 + 100 * round);
		fill(values, COUNT, round);
		expect(BY_BRAID, IALLREDUCE, *comm);
		MPI_Iallreduce(MPI_IN_PLACE, values, COUNT, MPI_INT, MPI_SUM, *comm, &request);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		CHECK(is_sum(values, COUNT, round));
	}
	MPI_Comm_free(comm);
	return NULL;
}

static void *await(void *request)
{
	MPI_Wait(request, MPI_STATUS_IGNORE);
	return NULL;
}

/* The threads join at the same time, and in another order on each rank. One more completes a request that it did not start. */
void threads(void)
{
	int level, values[COUNT];
	MPI_Query_thread(&level);
	CHECK(level == MPI_THREAD_MULTIPLE);
	MPI_Comm comms[THREADS];
	pthread_t threads[THREADS + 1];
	for (int i = 0; i < THREADS; i++)
		MPI_Comm_dup(WORLD, &comms[i]);
	for (int i = 0; i < THREADS; i++)
		CHECK(pthread_create(&threads[i], NULL, work, &comms[(i + rank) % THREADS]) == 0);

	MPI_Request request;
	fill(values, COUNT, 0);
	expect(BY_BRAID, IALLREDUCE, WORLD);
	MPI_Iallreduce(MPI_IN_PLACE, values, COUNT, MPI_INT, MPI_SUM, WORLD, &request);
	CHECK(pthread_create(&threads[THREADS], NULL, await, &request) == 0);
	sum(BY_BRAID, WORLD, COUNT);
	for (int i = 0; i <= THREADS; i++)
		pthread_join(threads[i], NULL);
	CHECK(is_sum(values, COUNT, 0));
}

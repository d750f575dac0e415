/* The scenes of the tests. */
#include "host.h"

#include <dirent.h>
#include <pthread.h>
#include <unistd.h>

enum { PIECE = 128 << 10, SMALL_PIECE = 16 << 10 };

/* Ranks number their communicators alike. */
static int last_id;

static int open_sockets(void)
{
	DIR *descriptors = opendir("/proc/self/fd");
	EXPECT(descriptors != NULL);
	int count = 0;
	for (struct dirent *entry; (entry = readdir(descriptors));) {
		char target[7];
		count += readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target) == 7 && memcmp(target, "socket:", 7) == 0;
	}
	closedir(descriptors);
	return count;
}

struct job {
	struct communicator communicator;
	struct mesh mesh;
	struct collective collective;
};

static void connect_job(struct job *j, int channels, int depth, size_t piece)
{
	connect_mesh(&j->communicator, &j->mesh, channels, depth, piece);
	MUST(connect_collective(&j->communicator, &j->collective, depth, piece));
}

static void close_job(struct job *j)
{
	close_mesh(&j->mesh);
	close_collective(&j->collective);
	finalize(&j->communicator);
}

static void sum_pieces(struct collective *k, size_t pieces)
{
	long long nanoseconds;
	MUST(checked_sum(k, pieces * k->slot_size / sizeof(float) + 5, 0, &nanoseconds));
}

/* post_receives fills a channel's connections with receives, which no send meets yet. */
static void post_receives(struct mesh *m, int channel)
{
	int moved;
	for (struct connection *c = m->connections; c < m->connections + m->count; c++)
		if (c->channel == channel && !c->sends)
			MUST(progress(c, c->done + c->depth, varied_length, &moved));
}

static void *progress_thread(void *job)
{
	struct job *j = job;
	post_receives(&j->mesh, 0);
	MUST(transfer(&j->mesh, 1, 40, varied_length));
	barrier(&j->communicator);
	MUST(transfer(&j->mesh, 0, 45, varied_length));
	sum_pieces(&j->collective, 40);
	check_windows(&j->collective);
	if (j->communicator.id % 2)
		check_reductions(&j->collective);
	return NULL;
}

/* As in NCCL, one thread connects and closes, and another moves the data. No barrier comes before the closing. */
static void *service_thread(void *job)
{
	pthread_t thread;
	connect_job(job, 3, NCCL_NET_MAX_REQUESTS, SMALL_PIECE);
	EXPECT(pthread_create(&thread, NULL, progress_thread, job) == 0 && pthread_join(thread, NULL) == 0);
	close_job(job);
	return NULL;
}

/* Two communicators at once do everything, and leave no socket behind. */
void scene_check(char **args)
{
	(void)args;
	struct job jobs[2];
	pthread_t threads[LENGTH(jobs)];
	int sockets = open_sockets();
	for (size_t i = 0; i < LENGTH(jobs); i++) {
		init(&jobs[i].communicator, ++last_id);
		EXPECT(pthread_create(&threads[i], NULL, service_thread, &jobs[i]) == 0);
	}
	for (size_t i = 0; i < LENGTH(jobs); i++)
		EXPECT(pthread_join(threads[i], NULL) == 0);
	EXPECT(open_sockets() == sockets);
}

static void *connecting_thread(void *job)
{
	connect_job(job, 2, STEPS, PIECE);
	return NULL;
}

/* Rank 0 aborts one communicator with requests in flight. The others hear of it, and another communicator goes on. */
void scene_abort(char **args)
{
	(void)args;
	struct job kept, aborted;
	pthread_t thread;
	int sockets = open_sockets();
	init(&kept.communicator, ++last_id);
	init(&aborted.communicator, ++last_id);
	EXPECT(pthread_create(&thread, NULL, connecting_thread, &aborted) == 0);
	connecting_thread(&kept);
	EXPECT(pthread_join(thread, NULL) == 0);

	struct collective *k = &aborted.collective;
	if (rank == 0) {
		void *request, *listener;
		char handle[NCCL_NET_HANDLE_MAXSIZE];
		post_receives(&aborted.mesh, 0);
		MUST(collnet.iallreduce(k->comm, k->buffer, k->buffer + PIECE, PIECE / 4, ncclFloat32, ncclSum, k->region, k->region, &request));
		if (version > 10) /* only finalize can end a listener that NCCL forgets */
			MUST(net.listen(aborted.communicator.net_context, 0, handle, &listener));
	}
	barrier(&kept.communicator);
	if (rank == 0) {
		/* The others send only once its buffers are gone, and while its connections are still open. */
		for (struct connection *c = aborted.mesh.connections; c < aborted.mesh.connections + aborted.mesh.count; c++) {
			MUST(net.deregMr(c->comm, c->region));
			give_back(c->buffer, STEPS * PIECE);
			c->region = NULL;
		}
		MUST(collnet.deregMr(k->comm, k->region));
		give_back(k->buffer, 2 * STEPS * PIECE);
		k->region = NULL;
	}
	barrier(&kept.communicator);
	if (rank != 0) {
		long long nanoseconds;
		EXPECT(transfer(&aborted.mesh, 0, STEPS, full_length) == ncclRemoteError);
		EXPECT(checked_sum(k, PIECE, 0, &nanoseconds) == ncclRemoteError);
	}
	barrier(&kept.communicator);
	close_job(&aborted);

	MUST(transfer(&kept.mesh, 0, 10, varied_length));
	sum_pieces(&kept.collective, 4);
	close_job(&kept);
	EXPECT(open_sockets() == sockets);
}

/* late MILLISECONDS: the last rank is so late to connect, and again to send and to receive. */
void scene_late(char **args)
{
	long lateness = rank == ranks - 1 ? 1000 * atol(args[0]) : 0;
	struct communicator c;
	struct mesh m;
	init(&c, ++last_id);
	pause_for(lateness);
	connect_mesh(&c, &m, 1, STEPS, SMALL_PIECE);
	pause_for(lateness);
	MUST(transfer(&m, 0, 10, varied_length));
	close_mesh(&m);
	finalize(&c);
}

/* padding CODED: 1 if the sum is to show that it had a lossy code. */
void scene_padding(char **args)
{
	struct communicator c;
	struct collective k;
	init(&c, ++last_id);
	MUST(connect_collective(&c, &k, STEPS, PIECE));
	check_padding(&k, atoi(args[0]));
	close_collective(&k);
	finalize(&c);
}

/* stopping tells all ranks at once that the directory has a file of that name. */
static ncclResult_t stopping(struct collective *k, const char *name, int32_t *yes)
{
	char path[4096];
	snprintf(path, sizeof path, "%s/%s", directory, name);
	*yes = access(path, F_OK) == 0;
	return allreduce(k, yes, yes, sizeof *yes, ncclInt32, ncclMax);
}

/*
 * steps FIRST: sums and messages until there is a file "stop", and a line for each step. A step begins with the sums or the
 * messages, as FIRST says, and waits before that while there is a file "hold-RANK". After a failure it closes as an abort
 * does, and exits with the result.
 */
void scene_steps(char **args)
{
	struct job j;
	char hold[4096];
	snprintf(hold, sizeof hold, "%s/hold-%d", directory, rank);
	init(&j.communicator, ++last_id);
	connect_job(&j, 1, STEPS, PIECE);
	int messages_first = strcmp(args[0], "messages") == 0;
	ncclResult_t result = ncclSuccess;
	for (int32_t step = 1, stop = 0; result == ncclSuccess && !stop; step++) {
		long long nanoseconds;
		if (access(hold, F_OK) == 0)
			printf("held\n");
		while (access(hold, F_OK) == 0)
			pause_for(10000);
		if (messages_first)
			result = transfer(&j.mesh, 0, 4 * step, varied_length);
		if (result == ncclSuccess)
			result = checked_sum(&j.collective, 3 * PIECE, step, &nanoseconds);
		if (result == ncclSuccess)
			result = transfer(&j.mesh, 0, 4 * step, varied_length);
		if (result == ncclSuccess)
			result = stopping(&j.collective, "stop", &stop);
		if (result == ncclSuccess)
			printf("step %d\n", step);
	}
	printf("result %d\n", result);
	close_job(&j);
	MUST(result);
}

static void check_collective_refusals(struct collective *k)
{
	void *request = NULL, *region;
	ncclNetSGE_v12_t piece = {k->region, k->buffer, 8};
	char *b = k->buffer;
	EXPECT(collnet.regMr(k->comm, b, 8, NCCL_PTR_CUDA, &region) == ncclInvalidArgument);
	EXPECT(collnet.iallreduce(k->comm, b, b, 8, ncclFloat8e4m3, ncclSum, NULL, NULL, &request) == ncclInvalidArgument);
	EXPECT(collnet.iallreduce(k->comm, b, b, 8, ncclInt32, ncclAvg, NULL, NULL, &request) == ncclInvalidArgument);
	EXPECT(collnet.iallreduce(k->comm, b + 1, b + 1, 8, ncclInt32, ncclSum, NULL, NULL, &request) == ncclInvalidArgument);
	EXPECT(collnet.iallreduce(k->comm, NULL, b, 8, ncclInt32, ncclSum, NULL, NULL, &request) == ncclInvalidArgument);
	EXPECT(collnet.iallreduce(k->comm, b, b, SIZE_MAX / 2, ncclInt32, ncclSum, NULL, NULL, &request) == ncclInvalidArgument);
	EXPECT(collnet.iallgather(k->comm, b, 1, &piece, 8, 8 * (size_t)ranks, 8, NULL, &request) == ncclInvalidArgument);
	EXPECT(collnet.iallgather(k->comm, b, 1, &piece, 8, 0, 4, NULL, &request) == ncclInvalidArgument);
	EXPECT(net.isend(k->comm, b, 1, 0, NULL, NULL, &request) == ncclInvalidArgument);
	EXPECT(request == NULL);
	sum_pieces(k, 1);
}

static size_t too_long(const struct connection *c, long message)
{
	(void)message;
	return c->slot_size + (size_t)c->sends;
}

/* Bad calls fail, and only a message that is too long breaks anything. */
void scene_refusals(char **args)
{
	(void)args;
	struct job j;
	char foreign[NCCL_NET_HANDLE_MAXSIZE] = {2, 0, 1, 2, 127, 0, 0, 1};
	void *comm = NULL;
	ncclNetDeviceHandle_v12_t *offload = NULL;
	init(&j.communicator, ++last_id);
	EXPECT(net.connect(j.communicator.net_context, 0, foreign, &comm, &offload) == ncclInvalidArgument && comm == NULL);
	connect_job(&j, 1, STEPS, SMALL_PIECE);
	check_collective_refusals(&j.collective);
	int done, size;
	MUST(transfer(&j.mesh, 0, 1, full_length));
	EXPECT(net.test(j.mesh.connections[0].requests[0], &done, &size) == ncclInvalidArgument);
	EXPECT(transfer(&j.mesh, 0, 2, too_long) == ncclInvalidUsage);
	barrier(&j.communicator);
	close_job(&j);
}

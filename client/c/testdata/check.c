/* Goes through the whole interface with three ranks in one process, and exits with 1 at the first surprise. */
#define _POSIX_C_SOURCE 200809L
#include <braid.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { N = 3 };

#define MUST(condition) must(condition, __LINE__, #condition)
#define OK(call) MUST((call) == BRAID_OK)
#define FAILS(call, status, words) MUST((call) == (status) && strstr(braid_error_message(), words))
#define EACH for (int r = 0; r < N; r++)
#define ALL(call) do { EACH OK(call); EACH OK(finish(q[r])); } while (0)

static braid_group g[N];
static braid_request q[N];

static void must(int holds, int line, const char *text)
{
	if (!holds) {
		fprintf(stderr, "line %d: %s\nlast error: %s\n", line, text, braid_error_message());
		exit(1);
	}
}

static braid_status finish(braid_request request)
{
	braid_status status = braid_wait(request, BRAID_FOREVER);
	MUST(braid_wait(request, 0) == status);
	OK(braid_release(request));
	return status;
}

static int blamed(void)
{
	int32_t ranks[2];
	return braid_error_ranks(ranks, 2) == 1 ? ranks[0] : -1;
}

static void join_with(const char *compress)
{
	char ticket[BRAID_TICKET_SIZE] = "";
	braid_config config = BRAID_CONFIG_INIT;
	config.world_size = N;
	config.ticket = ticket;
	config.compress = compress;
	EACH {
		config.rank = r;
		OK(braid_join_start(&config, &g[r]));
		if (r == 0) {
			OK(braid_ticket(g[0], ticket));
			MUST(braid_join_wait(g[0], 10) == BRAID_PENDING);
			FAILS(braid_barrier(g[0], NULL), BRAID_INVALID, "still joining");
		}
	}
	EACH {
		int32_t rank, size;
		OK(braid_join_wait(g[r], BRAID_FOREVER));
		OK(braid_rank(g[r], &rank));
		OK(braid_size(g[r], &size));
		MUST(rank == r && size == N);
	}
	char again[BRAID_TICKET_SIZE];
	OK(braid_ticket(g[1], again));
	MUST(!strcmp(ticket, again));
}

static void join(void)
{
	join_with(NULL);
}

static void leave(void)
{
	EACH MUST(braid_close(g[r]) != BRAID_INVALID);
}

static void collectives(void)
{
	int32_t in[N][N] = {{1, 2, 3}, {10, 20, 30}, {100, 200, 300}}, out[N][N] = {{0}};
	ALL(braid_allreduce(g[r], out[r], in[r], N, BRAID_INT32, BRAID_SUM, &q[r]));
	EACH MUST(out[r][0] == 111 && out[r][2] == 333);
	ALL(braid_reduce(g[r], r == 1 ? out[r] : NULL, in[r], N, BRAID_INT32, BRAID_MAX, 1, &q[r]));
	MUST(out[1][2] == 300);
	ALL(braid_reduce_scatter(g[r], out[r], in[r], 1, BRAID_INT32, BRAID_SUM, &q[r]));
	EACH MUST(out[r][0] == 111 * (r + 1));
	ALL(braid_broadcast(g[r], out[r], 1, BRAID_INT32, 2, &q[r]));
	EACH MUST(out[r][0] == 333);
	ALL(braid_allgather(g[r], out[r], in[r], 1, BRAID_INT32, &q[r]));
	EACH MUST(out[r][0] == 1 && out[r][2] == 100);
	ALL(braid_gather(g[r], r == 2 ? out[r] : NULL, &in[r][1], 1, BRAID_INT32, 2, &q[r]));
	MUST(out[2][0] == 2 && out[2][2] == 200);
	ALL(braid_scatter(g[r], out[r], r == 1 ? in[r] : NULL, 1, BRAID_INT32, 1, &q[r]));
	EACH MUST(out[r][0] == 10 * (r + 1));
	ALL(braid_alltoall(g[r], out[r], in[r], 1, BRAID_INT32, &q[r]));
	EACH MUST(out[r][0] == r + 1 && out[r][2] == 100 * (r + 1));
	ALL(braid_allreduce(g[r], NULL, NULL, 0, BRAID_FLOAT64, BRAID_AVG, &q[r]));
	ALL(braid_barrier(g[r], &q[r]));

	OK(braid_send(g[0], in[2], N, BRAID_INT32, 1, &q[0]));
	MUST(braid_wait(q[0], 0) == BRAID_PENDING && braid_wait(q[0], 20) == BRAID_PENDING);
	MUST(braid_spin(q[0], 1) == BRAID_PENDING);
	OK(braid_recv(g[1], out[1], N, BRAID_INT32, 0, NULL));
	OK(braid_wait(q[0], BRAID_FOREVER));
	OK(braid_spin(q[0], 1));
	OK(finish(q[0]));
	MUST(out[1][1] == 200);

	uint64_t operations;
	OK(braid_counter(g[2], "operations", &operations));
	MUST(operations >= 10);

	static char json[1 << 16];
	size_t length;
	OK(braid_stats(g[2], NULL, 0, &length));
	OK(braid_stats(g[2], json, 8, &length));
	MUST(length > 8 && strlen(json) == 7);
	OK(braid_stats(g[2], json, sizeof json, &length));
	MUST(length == strlen(json) && strstr(json, "\"Operations\":"));
	OK(braid_diagnosis(g[2], json, sizeof json, &length));
	MUST(json[0] == '[');
	OK(braid_record(g[2], json, sizeof json, &length));
	MUST(strstr(json, "\"rank\": 2") != NULL);
	FAILS(braid_record(g[2], NULL, 1, &length), BRAID_INVALID, "NULL");
}

static void uneven(void)
{
	int32_t in[N][N] = {{1, 2, 3}, {10, 20, 30}, {100, 200, 300}}, out[N][N] = {{0}};
	const size_t counts[N] = {2, 0, 1}, ones[N] = {1, 1, 1};
#define CUT(row) {row, NULL, row + 2}
#define BACKWARDS(row) {row + 2, row + 1, row}
	ALL(braid_allgatherv(g[r], (void *[])CUT(out[r]), counts, in[r], counts[r], BRAID_INT32, &q[r]));
	EACH MUST(out[r][1] == 2 && out[r][2] == 100);
	ALL(braid_gatherv(g[r], r == 1 ? (void *[])CUT(out[1]) : NULL, counts, in[r] + 1, counts[r], BRAID_INT32, 1, &q[r]));
	MUST(out[1][1] == 3 && out[1][2] == 200);
	ALL(braid_scatterv(g[r], out[r], counts[r], r == 1 ? (const void *[])CUT(in[1]) : NULL, counts, BRAID_INT32, 1, &q[r]));
	MUST(out[0][1] == 20 && out[2][0] == 30);
	ALL(braid_reduce_scatterv(g[r], out[r], counts[r], (const void *[])CUT(in[r]), counts, BRAID_INT32, BRAID_SUM, &q[r]));
	MUST(out[0][1] == 222 && out[2][0] == 333);
	ALL(braid_alltoallv(g[r], (void *[])BACKWARDS(out[r]), ones, (const void *[])BACKWARDS(in[r]), ones, BRAID_INT32, &q[r]));
	EACH MUST(out[r][2] == 3 - r && out[r][0] == 100 * (3 - r));
	FAILS(braid_allgatherv(g[0], NULL, counts, in, 2, BRAID_INT32, NULL), BRAID_INVALID, "dst or dst_counts is NULL");
	FAILS(braid_allgatherv(g[0], (void *[])CUT(out[0]), ones, in, 1, BRAID_INT32, NULL), BRAID_INVALID, "NULL, in the part of rank 1");

	const uint8_t bits[N][2] = {{7, 0}, {6, 8}, {12, 0}};
	const uint8_t want[][2] = {{4, 0}, {15, 8}, {13, 8}, {1, 0}, {1, 1}, {1, 1}};
	uint8_t got[N][2];
	for (braid_op op = BRAID_BIT_AND; op <= BRAID_XOR; op++) {
		ALL(braid_allreduce(g[r], got[r], bits[r], 2, BRAID_UINT8, op, &q[r]));
		MUST(!memcmp(got[0], want[op - BRAID_BIT_AND], 2));
	}
	FAILS(braid_allreduce(g[0], in, in, 1, BRAID_FLOAT32, BRAID_OR, NULL), BRAID_INVALID, "for integers");
}

static void messages(void)
{
	int16_t in[3] = {4, 5, 6}, out[3] = {0};
	braid_envelope e;
	OK(braid_set_timeout(g[0], BRAID_FOREVER));
	FAILS(braid_set_timeout(g[0], 0), BRAID_INVALID, "BRAID_FOREVER");
	OK(braid_probe(g[0], BRAID_ANY_RANK, BRAID_ANY_TAG, NULL, &q[0]));
	MUST(braid_request_envelope(q[0], &e) == BRAID_PENDING);
	OK(braid_withdraw(q[0]));
	MUST(finish(q[0]) == BRAID_WITHDRAWN);

	OK(braid_send_tagged(g[2], in, 2, BRAID_INT16, 0, 7, &q[1]));
	OK(braid_send_tagged(g[2], in + 2, 1, BRAID_INT16, 0, 8, &q[2]));
	OK(braid_recv_tagged(g[0], out + 2, 1, BRAID_INT16, BRAID_ANY_RANK, 8, &e, NULL));
	MUST(e.rank == 2 && e.tag == 8 && e.count == 1 && e.bytes == 2);
	OK(braid_probe(g[0], 2, BRAID_ANY_TAG, &e, NULL));
	MUST(e.tag == 7 && e.count == 2);
	OK(braid_recv_up_to(g[0], out, 3, BRAID_INT16, 2, 7, NULL, &q[0]));
	OK(braid_wait(q[0], BRAID_FOREVER));
	e.bytes = 0;
	OK(braid_request_envelope(q[0], &e));
	EACH OK(finish(q[r]));
	MUST(e.bytes == 4 && !memcmp(in, out, sizeof in));
}

static void halves(void)
{
	float floats[2] = {1, -2.5f}, back[2];
	uint16_t half[2];
	OK(braid_convert(half, BRAID_FLOAT16, floats, BRAID_FLOAT32, 2));
	OK(braid_convert(back, BRAID_FLOAT32, half, BRAID_FLOAT16, 2));
	MUST(half[1] == 0xc100 && back[1] == -2.5f);
	OK(braid_convert(half, BRAID_BFLOAT16, floats, BRAID_FLOAT32, 1));
	OK(braid_convert(back, BRAID_FLOAT32, half, BRAID_BFLOAT16, 2));
	MUST(half[0] == 0x3f80 && back[1] == -8);
	FAILS(braid_convert(half, BRAID_INT16, floats, BRAID_FLOAT32, 2), BRAID_INVALID, "conversion");
	FAILS(braid_convert(floats, BRAID_FLOAT16, floats, BRAID_FLOAT32, 2), BRAID_INVALID, "overlap");
}

static uint64_t counted(const char *name)
{
	uint64_t value;
	OK(braid_counter(g[0], name, &value));
	return value;
}

static int near(float a, float b, float tolerance)
{
	return a - b <= tolerance && b - a <= tolerance;
}

static void codes(void)
{
	enum { COUNT = N * 6000 };
	static float in[COUNT], out[N][COUNT], left[N][COUNT];
	braid_feedback f[N], none;
	for (int i = 0; i < COUNT; i++)
		in[i] = i % 101;
	setenv("BRAID_TRANSPORT", "^shm", 1);
	join_with("int8");
	unsetenv("BRAID_TRANSPORT");
	ALL(braid_allreduce(g[r], out[r], in, COUNT, BRAID_FLOAT32, BRAID_SUM, &q[r]));
	MUST(near(out[0][50], 150, 5) && counted("coded_int8") == sizeof in && counted("saved") > sizeof in / 2);
	ALL(braid_allreduce(g[r], out[r], in, COUNT, BRAID_FLOAT32, BRAID_AVG | BRAID_CODE_NONE, &q[r]));
	MUST(!memcmp(out[0], in, sizeof in));

	EACH OK(braid_feedback_create(COUNT, &f[r]));
	ALL(braid_allreduce_feedback(g[r], out[r], in, COUNT, BRAID_FLOAT32, BRAID_SUM | BRAID_CODE_INT4, f[r], &q[r]));
	EACH OK(braid_feedback_save(f[r], left[r], COUNT));
	for (int i = 0; i < COUNT; i++)
		MUST(near(out[0][i] + left[0][i] + left[1][i] + left[2][i], N * in[i], 1e-3f));
	ALL(braid_reduce_feedback(g[r], out[r], in, COUNT, BRAID_FLOAT32, BRAID_SUM | BRAID_CODE_BF16, 1, f[r], &q[r]));
	ALL(braid_reduce_scatter_feedback(g[r], out[r], in, COUNT / N, BRAID_FLOAT32, BRAID_SUM, f[r], &q[r]));
	MUST(counted("coded_int4") == sizeof in && counted("coded_bf16") == sizeof in && counted("waived") == 0);
	OK(braid_feedback_load(f[0], in, COUNT));
	OK(braid_feedback_save(f[0], left[0], COUNT));
	MUST(!memcmp(left[0], in, sizeof in));

	FAILS(braid_allreduce(g[0], in, in, 1, BRAID_FLOAT32, BRAID_SUM | 0x70, NULL), BRAID_INVALID, "BRAID_CODE");
	FAILS(braid_allreduce_feedback(g[0], in, in, 1, BRAID_FLOAT32, BRAID_SUM, f[0], NULL), BRAID_INVALID, "18000");
	FAILS(braid_feedback_save(f[0], in, 1), BRAID_INVALID, "18000");
	FAILS(braid_feedback_load(f[0], NULL, COUNT), BRAID_INVALID, "NULL");
	FAILS(braid_feedback_create(SIZE_MAX, &none), BRAID_INVALID, "more than memory");
	EACH OK(braid_feedback_destroy(f[r]));
	FAILS(braid_allreduce_feedback(g[0], in, in, 1, BRAID_FLOAT32, BRAID_SUM, f[0], NULL), BRAID_INVALID, "no longer");
	leave();
}

static void *fail_elsewhere(void *unused)
{
	MUST(!*braid_error_message());
	FAILS(braid_close(0), BRAID_INVALID, "not the handle of a group");
	return unused;
}

static void refusals(void)
{
	int64_t x[4] = {0};
	uint64_t counter;
	FAILS(braid_allreduce(g[0], x, x, 1, 99, BRAID_SUM, NULL), BRAID_INVALID, "99 is not a braid_type");
	FAILS(braid_allreduce(g[0], x, x, 1, BRAID_INT64, 256 + BRAID_SUM, NULL), BRAID_INVALID, "is not one of");
	FAILS(braid_allreduce(g[0], x, x, 1, BRAID_INT64, BRAID_AVG, &q[0]), BRAID_INVALID, "would have to round");
	MUST(q[0] == 0);
	FAILS(braid_allreduce(g[0], NULL, x, 1, BRAID_INT64, BRAID_SUM, NULL), BRAID_INVALID, "dst is NULL");
	FAILS(braid_allreduce(g[0], x, (char *)x + 17, 1, BRAID_INT64, BRAID_SUM, NULL), BRAID_INVALID, "not aligned");
	FAILS(braid_allreduce(g[0], x, x + 1, 2, BRAID_INT64, BRAID_SUM, NULL), BRAID_INVALID, "overlap");
	FAILS(braid_allgather(g[0], x, x, SIZE_MAX, BRAID_INT64, NULL), BRAID_INVALID, "more than memory");
	FAILS(braid_broadcast(g[0], x, 1, BRAID_INT64, N, NULL), BRAID_INVALID, "root 3");
	FAILS(braid_rank(g[0], NULL), BRAID_INVALID, "NULL");
	FAILS(braid_counter(g[0], NULL, &counter), BRAID_INVALID, "no counter");
	FAILS(braid_release(q[1]), BRAID_INVALID, "not the handle of a request");
	FAILS(braid_wait(g[0], 0), BRAID_INVALID, "not the handle of a request");
	pthread_t other;
	MUST(!pthread_create(&other, NULL, fail_elsewhere, NULL) && !pthread_join(other, NULL));
	MUST(strstr(braid_error_message(), "of a request") != NULL);

	pid_t child = fork();
	if (child == 0) {
		FAILS(braid_barrier(g[0], NULL), BRAID_FORKED, "forked");
		FAILS(braid_close(g[0]), BRAID_FORKED, "forked");
		_exit(0);
	}
	int status;
	MUST(waitpid(child, &status, 0) == child && status == 0);
	ALL(braid_barrier(g[r], &q[r]));
}

static void bad_joins(void)
{
	braid_group group;
	braid_config config = {0};
	FAILS(braid_join(&config, &group), BRAID_INVALID, "BRAID_CONFIG_INIT");
	struct { braid_config known; int64_t newer; } future = {BRAID_CONFIG_INIT, 1};
	future.known.size = sizeof future;
	FAILS(braid_join(&future.known, &group), BRAID_INVALID, "this release lacks");
	future.newer = 0;
	OK(braid_join(&future.known, &group));
	OK(braid_close(group));
	FAILS(braid_close(group), BRAID_INVALID, "no longer");

	config = (braid_config)BRAID_CONFIG_INIT;
	config.compress = "fp8";
	FAILS(braid_join(&config, &group), BRAID_FAILED, "BRAID_COMPRESS");
	config.size = offsetof(braid_config, compress); /* as a program of the first release has it */
	OK(braid_join(&config, &group));
	OK(braid_close(group));

	setenv("BRAID_DEAD_AFTER", "soon", 1);
	FAILS(braid_join(NULL, &group), BRAID_FAILED, "BRAID_DEAD_AFTER");
	MUST(group == 0);
	unsetenv("BRAID_DEAD_AFTER");

	config = (braid_config)BRAID_CONFIG_INIT;
	config.world_size = 2;
	config.ticket = "rubbish";
	FAILS(braid_join(&config, &group), BRAID_INVALID, "not one that braid_ticket wrote");
	config.ticket = "";
	OK(braid_join_start(&config, &group));
	OK(braid_close(group));
	config.timeout_ms = 50;
	FAILS(braid_join(&config, &group), BRAID_TIMEOUT, "rank 1");
	MUST(blamed() == 1);
	config.rank = 1;
	FAILS(braid_join(&config, &group), BRAID_FAILED, "every other rank");
}

static void *shrink(void *group)
{
	braid_group old = *(braid_group *)group;
	OK(braid_shrink(old, group));
	FAILS(braid_barrier(old, NULL), BRAID_CLOSED, "closed");
	OK(braid_close(old));
	OK(braid_barrier(*(braid_group *)group, NULL));
	return NULL;
}

static void failures(void)
{
	float x[N][2] = {{0}};
	join();
	EACH OK(braid_allreduce(g[r], x[r], x[r], 1 + (r == 2), BRAID_FLOAT32, BRAID_SUM, &q[r]));
	EACH FAILS(finish(q[r]), BRAID_MISMATCH, "Sum on 2 float32");
	leave();

	join();
	OK(braid_abort(g[1], "out of memory"));
	FAILS(braid_barrier(g[0], NULL), BRAID_ABORTED, "out of memory");
	MUST(blamed() == 1);
	leave();

	join();
	OK(braid_barrier(g[2], &q[2]));
	OK(braid_release(q[2]));
	FAILS(braid_barrier(g[0], NULL), BRAID_ABORTED, "released");
	leave();

	join();
	OK(braid_close(g[1]));
	FAILS(braid_barrier(g[0], NULL), BRAID_RANK_LOST, "rank 1");
	MUST(blamed() == 1);
	pthread_t other;
	MUST(!pthread_create(&other, NULL, shrink, &g[2]));
	shrink(&g[0]);
	MUST(!pthread_join(other, NULL));
	int32_t rank;
	OK(braid_rank(g[2], &rank));
	MUST(rank == 1);
	OK(braid_close(g[0]));
	OK(braid_close(g[2]));
}

static void *grow(void *group)
{
	braid_group old = *(braid_group *)group;
	for (int32_t waiting = 0; !waiting;)
		OK(braid_waiting(old, &waiting));
	OK(braid_grow(old, group));
	OK(braid_close(old));
	return NULL;
}

/* Has the ranks g[1] and g[2] do the same at once. */
static void both(void *(*step)(void *))
{
	pthread_t other;
	MUST(!pthread_create(&other, NULL, step, &g[2]));
	step(&g[1]);
	MUST(!pthread_join(other, NULL));
}

static void replacements(void)
{
	char ticket[BRAID_TICKET_SIZE];
	int32_t origin[N], sums[N] = {1, 2, 4};
	braid_config config = BRAID_CONFIG_INIT;
	config.replacement = 1;
	config.ticket = BRAID_TICKET_LATER;
	join();
	FAILS(braid_origin(g[1], origin, N), BRAID_INVALID, "braid_shrink or braid_grow");
	OK(braid_ticket(g[1], ticket));
	OK(braid_close(g[0]));
	OK(braid_join_start(&config, &g[0]));
	FAILS(braid_ticket(g[0], ticket), BRAID_INVALID, "only a rank 0");
	FAILS(braid_give_ticket(g[0], "rubbish"), BRAID_INVALID, "not one that braid_ticket wrote");
	FAILS(braid_give_ticket(g[0], NULL), BRAID_INVALID, "not one that braid_ticket wrote");
	OK(braid_give_ticket(g[0], ticket)); /* that of the rank 0 which has gone */
	MUST(braid_join_wait(g[0], 20) == BRAID_PENDING);

	both(shrink);
	OK(braid_origin(g[2], origin, 2));
	MUST(origin[0] == 1 && origin[1] == 2);
	OK(braid_ticket(g[2], ticket));
	OK(braid_give_ticket(g[0], ticket));
	both(grow);
	OK(braid_join_wait(g[0], BRAID_FOREVER));
	FAILS(braid_origin(g[1], origin, 2), BRAID_INVALID, "3 ranks");
	OK(braid_origin(g[1], origin, N));
	MUST(origin[0] == 0 && origin[1] == 1 && origin[2] == -1);
	ALL(braid_allreduce(g[r], &sums[r], &sums[r], 1, BRAID_INT32, BRAID_SUM, &q[r]));
	EACH MUST(sums[r] == 7);
	leave();

	config.timeout_ms = 20;
	FAILS(braid_join(&config, &g[0]), BRAID_TIMEOUT, "no ticket from rank 0");
}

int main(void)
{
	bad_joins();
	join();
	collectives();
	uneven();
	messages();
	halves();
	refusals();
	leave();
	codes();
	failures();
	replacements();
	printf("braid %s works\n", braid_version());
	return 0;
}

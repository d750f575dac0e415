#include "check.h"

#include <stdatomic.h>

int rank, size;

static atomic_int expected[FUNCTIONS][2];

void fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "rank %d: %s:%d: %s\n", rank, file, line, condition);
	exit(1);
}

void expect(enum taker taker, enum function function, MPI_Comm comm)
{
	int own;
	MPI_Comm_rank(comm, &own);
	expected[function][taker] += own == 0;
}

void fill(int *values, int count, int salt)
{
	for (int i = 0; i < count; i++)
		values[i] = (i + salt) << 8 | 1 << rank;
}

bool is_sum(const int *values, int count, int salt)
{
	for (int i = 0; i < count; i++)
		if (values[i] != (size * (i + salt) << 8 | ((1 << size) - 1)))
			return false;
	return true;
}

void sum(enum taker taker, MPI_Comm comm, int count)
{
	int *values = calloc(count, sizeof *values);
	fill(values, count, 7);
	expect(taker, ALLREDUCE, comm);
	MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, comm);
	CHECK(is_sum(values, count, 7));
	free(values);
}

/* For jobs in which Braid should take nothing. */
void plain(void)
{
	MPI_Comm copy;
	MPI_Comm_dup(WORLD, &copy);
	sum(BY_MPI, WORLD, 300000);
	sum(BY_MPI, copy, 300000);
	MPI_Comm_free(&copy);
}

/* Here slow.c holds up MPI's sums of 1 MiB, on one rank. */
void choice(void)
{
	enum { COUNT = 600000 };
	static int values[COUNT];
	MPI_Request request;
	fill(values, COUNT, 0);
	expect(BY_BRAID, IALLREDUCE, WORLD);
	MPI_Iallreduce(MPI_IN_PLACE, values, COUNT, MPI_INT, MPI_SUM, WORLD, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	CHECK(is_sum(values, COUNT, 0));
	sum(BY_BRAID, WORLD, COUNT);

	MPI_Comm copy, pair;
	MPI_Comm_dup(WORLD, &copy);
	sum(BY_BRAID, copy, 2 * COUNT);
	MPI_Comm_split(WORLD, rank / 2, 0, &pair);
	expect(BY_MPI, ALLREDUCE, pair);
	MPI_Allreduce(MPI_IN_PLACE, values, COUNT, MPI_INT, MPI_MAX, pair);
	CHECK(is_sum(values, COUNT, 0));
}

static void print_expected(void)
{
	static const char *const names[FUNCTIONS] = {"MPI_Allreduce", "MPI_Iallreduce", "MPI_Reduce", "MPI_Barrier"};
	int own[FUNCTIONS][2], all[FUNCTIONS][2];
	for (int i = 0; i < 2 * FUNCTIONS; i++)
		own[i / 2][i % 2] = expected[i / 2][i % 2];
	MPI_Scan(own, all, 2 * FUNCTIONS, MPI_INT, MPI_SUM, WORLD);
	for (int i = 0; rank == size - 1 && i < FUNCTIONS; i++)
		if (all[i][BY_BRAID] + all[i][BY_MPI] > 0)
			printf("expected %s: Braid took %d of %d calls\n", names[i], all[i][BY_BRAID], all[i][BY_BRAID] + all[i][BY_MPI]);
}

#define SCENE(name) {#name, name}

static const struct {
	const char *name;
	void (*play)(void);
} scenes[] = {SCENE(types), SCENE(others), SCENE(bad_buffers), SCENE(progress), SCENE(requests), SCENE(failures), SCENE(fatal),
	      SCENE(communicators), SCENE(brief), SCENE(hoard), SCENE(threads), SCENE(process), SCENE(bits), SCENE(choice), SCENE(plain)};

int main(int argc, char **argv)
{
	int level;
	if (strcmp(argv[1], "threads") == 0)
		MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
	else
		MPI_Init(&argc, &argv);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &size);
	for (int arg = 1; arg < argc; arg++) {
		int i = 0;
		while (strcmp(scenes[i].name, argv[arg]) != 0)
			CHECK(++i < LENGTH(scenes));
		scenes[i].play();
	}
	print_expected();
	return MPI_Finalize();
}

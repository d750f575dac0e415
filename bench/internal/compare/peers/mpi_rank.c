/* Open MPI's side of a turn of `braid-bench compare`. ../turn.go describes the arguments and files. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static enum { ALLREDUCE, BROADCAST, ALLGATHER, REDUCE_SCATTER } collective;
static int rank, ranks;

struct tile {
	float *values;
	size_t period;
};

struct record {
	long long nanoseconds, cpu;
	size_t wrong;
};

static void require(int ok, const char *what)
{
	if (!ok) {
		perror(what);
		MPI_Abort(MPI_COMM_WORLD, 1);
	}
}

static void *must(void *pointer, const char *what)
{
	require(pointer != NULL, what);
	return pointer;
}

static struct tile read_tile(const char *path)
{
	FILE *file = must(fopen(path, "rb"), path);
	fseek(file, 0, SEEK_END);
	struct tile tile = {.period = (size_t)ftell(file) / sizeof(float)};
	rewind(file);
	tile.values = must(calloc(tile.period, sizeof(float)), path);
	require(fread(tile.values, sizeof(float), tile.period, file) == tile.period, path);
	fclose(file);
	return tile;
}

static void fill(float *buffer, size_t length, struct tile tile, size_t shift)
{
	for (size_t i = 0, j = shift % tile.period; i < length; i++, j = j + 1 < tile.period ? j + 1 : 0)
		buffer[i] = tile.values[j];
}

static size_t count_wrong(const float *buffer, size_t length, struct tile tile, size_t shift)
{
	size_t wrong = 0;
	for (size_t i = 0, j = shift % tile.period; i < length; i++, j = j + 1 < tile.period ? j + 1 : 0)
		wrong += buffer[i] != tile.values[j];
	return wrong;
}

static long long now(clockid_t clock)
{
	struct timespec t;
	clock_gettime(clock, &t);
	return t.tv_sec * 1000000000LL + t.tv_nsec;
}

/* prepare leaves in one operation's buffer only what this rank puts in. */
static void prepare(float *buffer, size_t count, struct tile input, size_t shift)
{
	size_t part = count / (size_t)ranks, own = part * (size_t)rank;
	memset(buffer, 0, count * sizeof(float));
	if (collective == ALLGATHER)
		fill(buffer + own, part, input, shift + own);
	else if (collective != BROADCAST || rank == 0)
		fill(buffer, count, input, shift);
}

/* In place, MPI leaves a rank's part of a reduction at the start of its buffer. */
static size_t check(const float *buffer, size_t count, struct tile want, size_t shift)
{
	size_t part = count / (size_t)ranks;
	if (collective == REDUCE_SCATTER)
		return count_wrong(buffer, part, want, shift + part * (size_t)rank);
	return count_wrong(buffer, count, want, shift);
}

/* MPI's default error handler ends the job, so its calls need no checks. */
static struct record time_batch(float *buffer, size_t count, size_t batch)
{
	int parts[ranks];
	for (int r = 0; r < ranks; r++)
		parts[r] = (int)count / ranks;
	MPI_Barrier(MPI_COMM_WORLD);
	long long cpu = now(CLOCK_PROCESS_CPUTIME_ID), start = now(CLOCK_MONOTONIC);
	for (float *tensor = buffer; tensor < buffer + batch * count; tensor += count) {
		switch (collective) {
		case ALLREDUCE:
			MPI_Allreduce(MPI_IN_PLACE, tensor, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
			break;
		case BROADCAST:
			MPI_Bcast(tensor, (int)count, MPI_FLOAT, 0, MPI_COMM_WORLD);
			break;
		case ALLGATHER:
			MPI_Allgather(MPI_IN_PLACE, 0, MPI_FLOAT, tensor, parts[0], MPI_FLOAT, MPI_COMM_WORLD);
			break;
		case REDUCE_SCATTER: /* not the _block form, which has no ring */
			MPI_Reduce_scatter(MPI_IN_PLACE, tensor, parts, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
			break;
		}
	}
	long long elapsed = now(CLOCK_MONOTONIC) - start;
	cpu = now(CLOCK_PROCESS_CPUTIME_ID) - cpu;
	MPI_Barrier(MPI_COMM_WORLD);
	return (struct record){.nanoseconds = elapsed, .cpu = cpu};
}

static void write_report(const char *path, const struct record *records, size_t count)
{
	FILE *file = must(fopen(path, "w"), path);
	for (size_t i = 0; i < count; i++)
		fprintf(file, "%lld %zu 0 0 %lld\n", records[i].nanoseconds, records[i].wrong, records[i].cpu);
	require(fclose(file) == 0, path);
}

int main(int argc, char **argv)
{
	if (argc < 5) {
		fprintf(stderr, "usage: %s DIR STRIDE COLLECTIVE COUNT:BATCH:ROUNDS...\n", argv[0]);
		return 2;
	}
	const char *names[] = {"allreduce", "broadcast", "allgather", "reduce-scatter"};
	while (collective < REDUCE_SCATTER && strcmp(names[collective], argv[3]) != 0)
		collective++;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);

	char path[4096];
	snprintf(path, sizeof path, "%s/input-%d", argv[1], rank);
	struct tile input = read_tile(path);
	snprintf(path, sizeof path, "%s/want", argv[1]);
	struct tile want = read_tile(path);

	size_t stride = strtoul(argv[2], NULL, 10), done = 0;
	struct record *records = NULL;
	for (int arg = 4; arg < argc; arg++) {
		size_t count, batch, rounds;
		require(sscanf(argv[arg], "%zu:%zu:%zu", &count, &batch, &rounds) == 3, argv[arg]);
		records = must(realloc(records, (done + rounds) * sizeof *records), "records");
		float *buffer = must(calloc(count * batch, sizeof(float)), "tensor");
		for (size_t i = 0; i < rounds; i++, done++) {
			for (size_t at = 0; at < count * batch; at += count)
				prepare(buffer + at, count, input, done * stride + at);
			records[done] = time_batch(buffer, count, batch);
			for (size_t at = 0; at < count * batch; at += count)
				records[done].wrong += check(buffer + at, count, want, done * stride + at);
		}
		free(buffer);
	}
	snprintf(path, sizeof path, "%s/report-%d", argv[1], rank);
	write_report(path, records, done);
	MPI_Finalize();
	return 0;
}

/*
 * Ridge regression by conjugate gradients, in plain MPI: it knows nothing of Braid.
 *
 *	mpicc -O2 -o ridge ridge.c -lm && mpirun -n 8 ./ridge [EXAMPLES [FEATURES]]
 *
 * It solves (X'X + PENALTY I) w = X'y for a sparse X, such as the words of documents. Each rank has some of X's rows,
 * so every step adds up one vector of FEATURES doubles. The data are made from a known model, and are the same for
 * any number of ranks.
 */
#include <inttypes.h>
#include <math.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PER_ROW = 16, MOST_STEPS = 1000 };

static const double PENALTY = 0.1, NOISE = 0.1, TOLERANCE = 1e-10;

struct row {
	int features[PER_ROW];
	float values[PER_ROW];
	double target;
};

/* This rank's part of the problem. */
struct data {
	struct row *rows;
	long count;
	int features;
};

static void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count + 1, size);
	if (!memory) {
		fprintf(stderr, "ridge: out of memory\n");
		MPI_Abort(MPI_COMM_WORLD, 1);
	}
	return memory;
}

/* A linear congruential generator, whose upper bits give a number from -1 to 1. */
static double draw(uint64_t *state)
{
	*state = *state * 6364136223846793005u + 1442695040888963407u;
	return (double)(*state >> 11) / 0x1p52 - 1;
}

static uint64_t seed_of(uint64_t number)
{
	for (int i = 0; i < 3; i++)
		number = (number ^ number >> 29) * 0x9e3779b97f4a7c15u + 1;
	return number;
}

static double true_weight(int feature)
{
	uint64_t state = seed_of(~(uint64_t)feature);
	return draw(&state);
}

static struct data make_data(long first, long end, int features)
{
	struct data data = {allocate(end - first, sizeof(struct row)), end - first, features};
	for (long i = 0; i < data.count; i++) {
		struct row *row = &data.rows[i];
		uint64_t state = seed_of(first + i);
		row->target = NOISE * draw(&state);
		for (int j = 0; j < PER_ROW; j++) {
			row->features[j] = (int)((draw(&state) + 1) / 2 * features);
			row->values[j] = (float)draw(&state);
			row->target += row->values[j] * true_weight(row->features[j]);
		}
	}
	return data;
}

static double predict(const struct row *row, const double *weights)
{
	double sum = 0;
	for (int j = 0; j < PER_ROW; j++)
		sum += row->values[j] * weights[row->features[j]];
	return sum;
}

/* Sets out to X'Xv over all ranks' rows, or to X'y if v is NULL. */
static void gather_rows(const struct data *data, const double *v, double *out)
{
	memset(out, 0, data->features * sizeof *out);
	for (const struct row *row = data->rows; row < data->rows + data->count; row++) {
		double scale = v ? predict(row, v) : row->target;
		for (int j = 0; j < PER_ROW; j++)
			out[row->features[j]] += scale * row->values[j];
	}
	MPI_Allreduce(MPI_IN_PLACE, out, data->features, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static double dot(const double *a, const double *b, int n)
{
	double sum = 0;
	for (int i = 0; i < n; i++)
		sum += a[i] * b[i];
	return sum;
}

/* Sets y to a x + b y. */
static void combine(double a, const double *x, double b, double *y, int n)
{
	for (int i = 0; i < n; i++)
		y[i] = a * x[i] + b * y[i];
}

/* Returns the number of steps. Every rank has all of each vector, so all stop at the same one. */
static int solve(const struct data *data, double *weights)
{
	int n = data->features, steps = 0;
	double *residual = allocate(3 * (size_t)n, sizeof *residual), *direction = residual + n, *product = direction + n;
	gather_rows(data, NULL, residual);
	memcpy(direction, residual, n * sizeof *direction);
	double square = dot(residual, residual, n), goal = square * TOLERANCE * TOLERANCE;
	for (; square > goal && steps < MOST_STEPS; steps++) {
		gather_rows(data, direction, product);
		combine(PENALTY, direction, 1, product, n);
		double length = square / dot(direction, product, n), before = square;
		combine(length, direction, 1, weights, n);
		combine(-length, product, 1, residual, n);
		square = dot(residual, residual, n);
		combine(1, residual, square / before, direction, n);
	}
	free(residual);
	return steps;
}

/* Of all ranks' rows, on rank 0. */
static double squared_error(const struct data *data, const double *weights)
{
	double own = 0, all = 0;
	for (const struct row *row = data->rows; row < data->rows + data->count; row++)
		own += pow(predict(row, weights) - row->target, 2);
	MPI_Reduce(&own, &all, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
	return all;
}

static double distance_from_truth(const double *weights, int n)
{
	double off = 0, norm = 0;
	for (int i = 0; i < n; i++) {
		off += pow(weights[i] - true_weight(i), 2);
		norm += pow(true_weight(i), 2);
	}
	return sqrt(off / norm);
}

static uint64_t checksum(const double *weights, int n)
{
	uint64_t sum = 0, bits;
	for (int i = 0; i < n; i++) {
		memcpy(&bits, &weights[i], sizeof bits);
		sum = seed_of(sum ^ bits);
	}
	return sum;
}

/* Returns 0 unless the text is a count from 1 to a billion. */
static long count_of(const char *text)
{
	char *end;
	long count = strtol(text, &end, 10);
	return *end || count < 1 || count > 1000000000 ? 0 : count;
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	int rank, ranks;
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	long examples = count_of(argc > 1 ? argv[1] : "500000");
	int features = (int)count_of(argc > 2 ? argv[2] : "250000");
	if (argc > 3 || !examples || !features) {
		if (rank == 0)
			fprintf(stderr, "usage: ridge [EXAMPLES [FEATURES]], each from 1 to 1000000000\n");
		MPI_Finalize();
		return 2;
	}

	struct data data = make_data(examples * rank / ranks, examples * (rank + 1) / ranks, features);
	double *weights = allocate(features, sizeof *weights);
	MPI_Barrier(MPI_COMM_WORLD);
	double began = MPI_Wtime();
	int steps = solve(&data, weights);
	double took = MPI_Wtime() - began;
	double error = squared_error(&data, weights);
	if (rank == 0)
		printf("%d steps in %.2f s: root mean square error %.8f, weights off by %.6f, checksum %016" PRIx64 "\n", steps, took,
		       sqrt(error / examples), distance_from_truth(weights, features), checksum(weights, features));
	free(weights);
	free(data.rows);
	MPI_Finalize();
	return steps == MOST_STEPS;
}

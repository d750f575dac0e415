/* A plain MPI program that checks its own results. Its arguments name the scenes to play. */
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define WORLD MPI_COMM_WORLD

extern int rank, size;

void fail(const char *file, int line, const char *condition);

/* Each call is announced with who should take it. The totals are printed, for comparison with the library's report. */
enum function { ALLREDUCE, IALLREDUCE, REDUCE, BARRIER, FUNCTIONS };
enum taker { BY_MPI, BY_BRAID };
void expect(enum taker taker, enum function function, MPI_Comm comm);

/* Sums count ints in which each rank has a bit of its own, and checks them. */
void sum(enum taker taker, MPI_Comm comm, int count);
void fill(int *values, int count, int salt);
bool is_sum(const int *values, int count, int salt);

void types(void), others(void), bad_buffers(void), progress(void), requests(void), failures(void), fatal(void);
void communicators(void), brief(void), hoard(void), threads(void), process(void), bits(void), choice(void), plain(void);

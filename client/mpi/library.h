/* libbraid, which is loaded at the first join: until then the process has no Go runtime. */
#ifndef BRAID_MPI_LIBRARY_H
#define BRAID_MPI_LIBRARY_H

#include <fenv.h>
#include <signal.h>

#include "braid.h"

#define LIBRARY_FUNCTIONS(X)                                                                              \
	X(join_start) X(join_wait) X(ticket) X(close) X(abort) X(allreduce) X(reduce) X(barrier) X(wait) \
	X(spin) X(release) X(error_message)

#define LIBRARY_FIELD(name) __typeof__(braid_##name) *name;
extern struct library {
	LIBRARY_FUNCTIONS(LIBRARY_FIELD)
} library;

/* Returns why it cannot be loaded, or NULL. */
const char *library_load(void);

/*
 * The program was not written to share its threads with Go. Its signal handlers may lack SA_ONSTACK, and would
 * overrun a goroutine's stack; its floats may trap, round otherwise or flush to zero. So both are put aside while Go
 * runs on one of its threads. The threads that Go starts inherit that.
 */
struct aside {
	sigset_t signals;
	fenv_t floats;
};

void put_aside(struct aside *aside);
void put_back(const struct aside *aside);

/* BRAID(wait, request, 1) is braid_wait(request, 1). */
#define BRAID(function, ...)                                           \
	({                                                             \
		struct aside aside_;                                   \
		put_aside(&aside_);                                    \
		braid_status status_ = library.function(__VA_ARGS__);  \
		put_back(&aside_);                                     \
		status_;                                               \
	})

#endif

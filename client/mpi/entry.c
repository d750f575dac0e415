/*
 * All that the library exports: each intercepted function, as MPI_ and as PMPI_. Open MPI's Fortran bindings call only
 * the second, and MPICH's mpi_f08 starts a request by one and waits for it by the other.
 *
 * Every argument is an integer or a pointer, and is handed on as the machine word that it came in. So a call also
 * reaches an MPI whose handles have other types than those of this build's mpi.h.
 */
#include <stdint.h>
#include <stdlib.h>

#include "log.h"
#include "real.h"

#define LIST_1(type) type a
#define LIST_2(type) LIST_1(type), type b
#define LIST_3(type) LIST_2(type), type c
#define LIST_4(type) LIST_3(type), type d
#define LIST_5(type) LIST_4(type), type e
#define LIST_6(type) LIST_5(type), type f
#define LIST_7(type) LIST_6(type), type g

static void *target_of(const char *symbol, void *stand_in)
{
	void *target = real_bind() ? stand_in : real_function(symbol);
	if (!target) {
		say("the program calls %s, and has loaded no MPI that defines it", symbol);
		abort();
	}
	return target;
}

#define ENTRY(symbol, stand_in, arity)                                                                      \
	__attribute__((visibility("default"))) int enter_##symbol(LIST_##arity(uintptr_t)) __asm__(#symbol); \
	int enter_##symbol(LIST_##arity(uintptr_t))                                                         \
	{                                                                                                   \
		static int (*_Atomic target)(LIST_##arity(uintptr_t));                                      \
		if (!target)                                                                                \
			target = target_of(#symbol, stand_in);                                              \
		return target(LIST_##arity());                                                              \
	}

#define ENTRIES(name, arity) ENTRY(MPI_##name, on_##name, arity) ENTRY(PMPI_##name, on_##name, arity)
INTERCEPTED(ENTRIES)

/* A collective of MPI's, in Braid's terms. */
#ifndef BRAID_MPI_CALL_H
#define BRAID_MPI_CALL_H

#include "braid.h"
#include "real.h"

enum collective { ALLREDUCE, REDUCE, BARRIER, COLLECTIVES };

/* It has only what MPI requires to be equal on all ranks, so whatever is decided from it is decided alike. */
struct call {
	enum collective collective;
	bool nonblocking;
	bool possible; /* Braid has the type and the op; if not, the rest is unset */
	bool floating;
	braid_type type;
	braid_op op;
	size_t count, bytes;
	int root;
};

/* Looks up the predefined types and ops, after MPI_Init. */
void call_learn_types(void);
struct call call_reduction(enum collective collective, MPI_Count count, MPI_Datatype type, MPI_Op op);

#endif

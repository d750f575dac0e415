/*
 * The program's own MPI. This library is not linked to it: it is also loaded into launchers and shells, and into
 * Python before that has loaded any MPI. So it finds each function and object by name, at the first call.
 */
#ifndef BRAID_MPI_REAL_H
#define BRAID_MPI_REAL_H

#include <mpi.h>
#include <stdbool.h>

#ifdef OPEN_MPI
/* Open MPI's predefined handles are the addresses of its objects. */
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, object)                     \
	((type)({                                                \
		static void *_Atomic found;                      \
		found ? found : (found = real_object(#object));  \
	}))
#elif !defined(MPICH_VERSION)
#error "this needs the mpi.h of Open MPI, or of MPICH or one of its derivatives"
#endif

#if MPI_VERSION >= 4
#define SINCE_MPI_4(rows) rows
#else
#define SINCE_MPI_4(rows)
#endif

#if MPI_VERSION > 4 || MPI_VERSION == 4 && MPI_SUBVERSION >= 1
#define SINCE_MPI_4_1(rows) rows
#else
#define SINCE_MPI_4_1(rows)
#endif

/* The functions that this library stands in for, each with its number of arguments. */
#define INTERCEPTED(X)                                                                                           \
	X(Init, 2) X(Init_thread, 4) X(Allreduce, 6) X(Iallreduce, 7) X(Reduce, 7) X(Barrier, 1)                 \
	X(Wait, 2) X(Waitall, 3) X(Waitany, 4) X(Waitsome, 5) X(Test, 3) X(Testall, 4) X(Testany, 5)             \
	X(Testsome, 5) X(Request_get_status, 3)                                                                  \
	SINCE_MPI_4(X(Allreduce_c, 6) X(Iallreduce_c, 7) X(Reduce_c, 7))                                         \
	SINCE_MPI_4_1(X(Request_get_status_all, 4) X(Request_get_status_any, 5) X(Request_get_status_some, 5))

/* Those that it only calls. */
#define CALLED(X)                                                                                                \
	X(Add_error_code) X(Add_error_string) X(Allgather) X(Bcast) X(Comm_call_errhandler) X(Comm_create_keyval) \
	X(Comm_dup) X(Comm_free) X(Comm_get_attr) X(Comm_group) X(Comm_rank) X(Comm_set_attr) X(Comm_size)       \
	X(Comm_split_type) X(Comm_test_inter) X(Grequest_complete) X(Grequest_start) X(Group_free)               \
	X(Group_translate_ranks) X(Ibarrier) X(Iprobe) X(Status_set_cancelled) X(Status_set_elements) X(Type_size)

#define REAL_FIELD(name, ...) __typeof__(PMPI_##name) *name;
extern struct real {
	INTERCEPTED(REAL_FIELD) CALLED(REAL_FIELD)
} mpi;

/* What runs in place of each intercepted function. */
#define STAND_IN(name, ...) __typeof__(PMPI_##name) on_##name;
INTERCEPTED(STAND_IN)

/* Fills in mpi, once. It is false if the program's MPI is not of the kind that this library was built for. */
bool real_bind(void);
/* The definition of a function that this library hides, or NULL. */
void *real_function(const char *name);
void *real_object(const char *name);
/* A key for attributes that a duplicate of their communicator does not inherit. */
int real_keyval(MPI_Comm_delete_attr_function *on_delete);

#endif

/* The collectives that Braid may take. MPI gets every other call just as it was made. */
#include "comm.h"
#include "operation.h"
#include "report.h"
#include "requests.h"

/* No error code is negative. */
enum { DECLINED = -1 };

static int offer(MPI_Comm handle, struct call call, const void *send, void *receive, MPI_Request *request)
{
	struct comm *comm = comm_choose(handle, &call);
	report_call(handle, &call, comm != NULL);
	if (!comm)
		return DECLINED;
	if (call.nonblocking && !request)
		return comm_raise(comm, MPI_ERR_REQUEST);
	bool receives = call.collective == ALLREDUCE || comm->rank == call.root;
	struct operation operation = operation_start(comm->group, &call, send, receive, receives);
	if (call.nonblocking && operation.status != BRAID_INVALID)
		return requests_add(comm, operation, request);
	if (call.nonblocking)
		*request = MPI_REQUEST_NULL;
	return comm_raise(comm, comm_error_code(comm, operation_wait(&operation)));
}

int on_Barrier(MPI_Comm comm)
{
	int code = offer(comm, (struct call){.collective = BARRIER, .possible = true}, NULL, NULL, NULL);
	return code != DECLINED ? code : mpi.Barrier(comm);
}

/* Ranks may mix the forms with an int and with an MPI_Count in one call, so both must choose alike. */
#define REDUCTIONS(suffix, count_type)                                                                                       \
	int on_Allreduce##suffix(const void *send, void *receive, count_type count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) \
	{                                                                                                                    \
		int code = offer(comm, call_reduction(ALLREDUCE, count, type, op), send, receive, NULL);                     \
		return code != DECLINED ? code : mpi.Allreduce##suffix(send, receive, count, type, op, comm);                \
	}                                                                                                                    \
                                                                                                                             \
	int on_Iallreduce##suffix(const void *send, void *receive, count_type count, MPI_Datatype type, MPI_Op op,           \
				  MPI_Comm comm, MPI_Request *request)                                                       \
	{                                                                                                                    \
		struct call call = call_reduction(ALLREDUCE, count, type, op);                                               \
		call.nonblocking = true;                                                                                     \
		int code = offer(comm, call, send, receive, request);                                                        \
		return code != DECLINED ? code : mpi.Iallreduce##suffix(send, receive, count, type, op, comm, request);      \
	}                                                                                                                    \
                                                                                                                             \
	int on_Reduce##suffix(const void *send, void *receive, count_type count, MPI_Datatype type, MPI_Op op, int root,     \
			      MPI_Comm comm)                                                                                 \
	{                                                                                                                    \
		struct call call = call_reduction(REDUCE, count, type, op);                                                  \
		call.root = root;                                                                                            \
		int code = offer(comm, call, send, receive, NULL);                                                           \
		return code != DECLINED ? code : mpi.Reduce##suffix(send, receive, count, type, op, root, comm);             \
	}

REDUCTIONS(, int)
SINCE_MPI_4(REDUCTIONS(_c, MPI_Count))

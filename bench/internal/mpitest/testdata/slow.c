/* Preloaded after libbraid-mpi.so, this makes MPI the slower library for large sums of floats. */
#include <dlfcn.h>
#include <mpi.h>
#include <unistd.h>

int PMPI_Allreduce(const void *send, void *receive, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm)
{
	__typeof__(PMPI_Allreduce) *next = dlsym(RTLD_NEXT, "PMPI_Allreduce");
	int code = next(send, receive, count, type, op, comm);
	if (type == MPI_FLOAT && count >= 1 << 18)
		sleep(1);
	return code;
}

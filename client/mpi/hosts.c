#include "hosts.h"

#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "allocate.h"

/* Network namespaces of one machine are hosts of their own to Braid, whatever MPI takes them for. */
static struct host {
	uint64_t first_rank, namespace;
} *hosts;

void hosts_learn(void)
{
	int rank, size;
	mpi.Comm_rank(MPI_COMM_WORLD, &rank);
	mpi.Comm_size(MPI_COMM_WORLD, &size);

	MPI_Comm machine;
	mpi.Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
	struct host own = {.first_rank = rank};
	mpi.Bcast(&own.first_rank, 1, MPI_UINT64_T, 0, machine);
	mpi.Comm_free(&machine);

	struct stat namespace;
	if (stat("/proc/self/ns/net", &namespace) == 0)
		own.namespace = namespace.st_ino;
	hosts = allocate(size, sizeof *hosts);
	mpi.Allgather(&own, 2, MPI_UINT64_T, hosts, 2, MPI_UINT64_T, MPI_COMM_WORLD);
}

bool hosts_have_gpu_driver(void)
{
	static const char *const drivers[] = {"libcuda.so.1", "libhsa-runtime64.so.1", "libze_loader.so.1"};
	int loaded = 0;
	for (size_t i = 0; i < sizeof drivers / sizeof *drivers; i++)
		loaded |= dlopen(drivers[i], RTLD_LAZY | RTLD_NOLOAD) != NULL;
	mpi.Allreduce(MPI_IN_PLACE, &loaded, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
	return loaded;
}

static void ranks_in_world(MPI_Comm comm, int size, int *in_world)
{
	int *ranks = allocate(size, sizeof *ranks);
	for (int i = 0; i < size; i++)
		ranks[i] = i;
	MPI_Group members, everyone;
	mpi.Comm_group(comm, &members);
	mpi.Comm_group(MPI_COMM_WORLD, &everyone);
	mpi.Group_translate_ranks(members, size, ranks, everyone, in_world);
	mpi.Group_free(&members);
	mpi.Group_free(&everyone);
	free(ranks);
}

enum spread hosts_spread(MPI_Comm comm)
{
	int size;
	mpi.Comm_size(comm, &size);
	int *ranks = allocate(size, sizeof *ranks);
	ranks_in_world(comm, size, ranks);

	enum spread spread = ONE_HOST;
	for (int i = 0; i < size && spread != SEVERAL_WORLDS; i++) {
		if (ranks[i] == MPI_UNDEFINED)
			spread = SEVERAL_WORLDS;
		else if (hosts[ranks[i]].first_rank != hosts[ranks[0]].first_rank || hosts[ranks[i]].namespace != hosts[ranks[0]].namespace)
			spread = SEVERAL_HOSTS;
	}
	free(ranks);
	return spread;
}

/* Where the ranks of MPI_COMM_WORLD are. */
#ifndef BRAID_MPI_HOSTS_H
#define BRAID_MPI_HOSTS_H

#include "real.h"

/* Collective over MPI_COMM_WORLD. */
void hosts_learn(void);

/* Collective over MPI_COMM_WORLD. An MPI that takes buffers in a GPU's memory has loaded its driver in MPI_Init. */
bool hosts_have_gpu_driver(void);

enum spread {
	ONE_HOST,
	SEVERAL_HOSTS,
	SEVERAL_WORLDS, /* as after MPI_Comm_spawn; the other job may have other settings, or not this library */
};

/* Of an intracommunicator. It sends nothing, and all members get the same answer. */
enum spread hosts_spread(MPI_Comm comm);

#endif

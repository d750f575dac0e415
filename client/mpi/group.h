/* Making a Braid group of a communicator's ranks, and leaving it. */
#ifndef BRAID_MPI_GROUP_H
#define BRAID_MPI_GROUP_H

#include "braid.h"
#include "real.h"

/* Collective. Either all ranks get a group or all get 0; the first such failure is warned of, by one rank. */
braid_group group_join(MPI_Comm comm, bool reproducible);
/* Returns at once. Leaving waits for peers, which MPI_Comm_free should not. */
void group_leave(braid_group group);
/* Gives the groups that are being left a few seconds to finish. */
void group_await_leavers(void);

#endif

/* What BRAID_MPI_REPORT=1 prints. */
#ifndef BRAID_MPI_REPORT_H
#define BRAID_MPI_REPORT_H

#include "timings.h"

/* On all ranks or none. why_not is the reason that Braid takes no calls, or NULL. */
void report_request(const char *why_not);

/* Every rank passes each of its calls; one of a communicator passes its join. */
void report_call(MPI_Comm comm, const struct call *call, bool taken);
void report_join(void);
void report_timings(const struct timings *of_world);

/* Collective over MPI_COMM_WORLD, if it was requested. */
void report_write(void);

#endif

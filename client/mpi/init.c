/* The library's life, from within MPI_Init to within MPI_Finalize. */
#include <sched.h>

#include "comm.h"
#include "log.h"
#include "report.h"

enum { GREETING_SECONDS = 10 };

/*
 * A rank without this library never answers. The greeting does not block, so that it matches none of the blocking
 * collectives that such a rank goes on to, and so that there is time to say what is wrong.
 */
static void greet(int rank)
{
	MPI_Request request;
	mpi.Ibarrier(MPI_COMM_WORLD, &request);
	int done = 0;
	for (nanoseconds deadline = now() + GREETING_SECONDS * SECOND; !done && now() < deadline; sched_yield())
		mpi.Test(&request, &done, MPI_STATUS_IGNORE);
	if (done)
		return;
	say("rank %d still waits in MPI_Init after %d s: every rank needs this library; Open MPI passes it to other hosts with "
	    "-x LD_PRELOAD", rank, GREETING_SECONDS);
	mpi.Wait(&request, MPI_STATUS_IGNORE);
}

static int on_finalize(MPI_Comm self, int key, void *value, void *extra)
{
	(void)self, (void)key, (void)value, (void)extra;
	report_write();
	comm_teardown();
	return MPI_SUCCESS;
}

static int start(int error)
{
	if (error != MPI_SUCCESS)
		return error;
	int rank;
	mpi.Comm_rank(MPI_COMM_WORLD, &rank);
	greet(rank);
	struct settings settings = settings_agree(rank);
	call_learn_types();
	const char *why_not = settings.mode == MODE_OFF ? "its settings say so" : comm_setup(settings);
	if (settings.report)
		report_request(why_not);

	/* MPI_Finalize begins by deleting these, the oldest last. So the program's own may still call collectives. */
	return mpi.Comm_set_attr(MPI_COMM_SELF, real_keyval(on_finalize), NULL);
}

int on_Init(int *argc, char ***argv)
{
	return start(mpi.Init(argc, argv));
}

int on_Init_thread(int *argc, char ***argv, int required, int *provided)
{
	return start(mpi.Init_thread(argc, argv, required, provided));
}

#include "group.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "clock.h"
#include "library.h"
#include "log.h"
#include "settings.h"

enum {
	MOST_GROUPS = 64, /* of one process at a time; even an idle one has memory and heartbeats */
	JOIN_SECONDS = 30,
	LEAVE_SECONDS = 5,
	VOTE_EVERY_MS = 50,
	/* Launchers end a job that has lost a rank. One that is silent is more likely in a debugger. */
	DEAD_AFTER_MS = 10 * 60 * 1000,
};

static atomic_int held, leaving;
static atomic_bool warned, unreachable;

/* One rank's part in a join. */
struct attempt {
	braid_group group;
	bool joined;
	char failure[2048]; /* empty unless it has failed */
};

static void fail(struct attempt *attempt, const char *why)
{
	snprintf(attempt->failure, sizeof attempt->failure, "%s", why);
}

static void begin(struct attempt *attempt, const braid_config *config)
{
	if (library_load())
		fail(attempt, library_load());
	else if (unreachable)
		fail(attempt, "an earlier join ran out of time");
	else if (held >= MOST_GROUPS)
		snprintf(attempt->failure, sizeof attempt->failure, "it has joined %d communicators that are not yet freed", MOST_GROUPS);
	else if (BRAID(join_start, config, &attempt->group) != BRAID_OK)
		fail(attempt, library.error_message());
	else
		held++;
}

static void follow(struct attempt *attempt, nanoseconds deadline)
{
	if (!attempt->group || attempt->joined || attempt->failure[0])
		return;
	braid_status status = BRAID(join_wait, attempt->group, VOTE_EVERY_MS);
	attempt->joined = status == BRAID_OK;
	if (status != BRAID_OK && status != BRAID_PENDING) {
		fail(attempt, library.error_message());
	} else if (status == BRAID_PENDING && now() > deadline) {
		snprintf(attempt->failure, sizeof attempt->failure, "it did not reach the other ranks within %d s", JOIN_SECONDS);
		unreachable = true;
	}
}

enum { NOBODY = INT_MAX };

/* Ranks vote through MPI until all have joined or one has failed. It returns the lowest that has, or NOBODY. */
static int conclude(struct attempt *attempt, MPI_Comm comm, int rank)
{
	nanoseconds deadline = now() + JOIN_SECONDS * SECOND;
	for (;;) {
		follow(attempt, deadline);
		struct {
			int failed, joined;
		} vote = {attempt->failure[0] ? rank : NOBODY, attempt->joined};
		mpi.Allreduce(MPI_IN_PLACE, &vote, 2, MPI_INT, MPI_MIN, comm);
		if (vote.failed != NOBODY || vote.joined)
			return vote.failed;
	}
}

static void warn(MPI_Comm comm, int size, const char *why)
{
	int rank;
	mpi.Comm_rank(MPI_COMM_WORLD, &rank);
	if (comm == MPI_COMM_WORLD)
		say("running on MPI alone, since rank %d cannot join: %s", rank, why);
	else
		say("a communicator of %d ranks runs on MPI alone, since rank %d of the job cannot join: %s", size, rank, why);
}

braid_group group_join(MPI_Comm comm, bool reproducible)
{
	char ticket[BRAID_TICKET_SIZE] = "";
	braid_config config = BRAID_CONFIG_INIT;
	mpi.Comm_rank(comm, &config.rank);
	mpi.Comm_size(comm, &config.world_size);
	config.ticket = ticket;
	config.reproducible = reproducible;
	config.compress = "none"; /* an MPI program cannot say which of its sums may be inexact */
	config.timeout_ms = variable_is_set("BRAID_TIMEOUT") ? 0 : INT64_MAX;
	config.dead_after_ms = variable_is_set("BRAID_DEAD_AFTER") ? 0 : DEAD_AFTER_MS;

	struct attempt attempt = {0};
	if (config.rank == 0)
		begin(&attempt, &config);
	if (attempt.group && BRAID(ticket, attempt.group, ticket) != BRAID_OK)
		fail(&attempt, library.error_message());
	mpi.Bcast(ticket, sizeof ticket, MPI_CHAR, 0, comm);
	if (config.rank != 0 && ticket[0])
		begin(&attempt, &config);

	int failed = conclude(&attempt, comm, config.rank);
	if (failed == NOBODY)
		return attempt.group;
	if (!atomic_exchange(&warned, true) && failed == config.rank)
		warn(comm, config.world_size, attempt.failure);
	if (attempt.group)
		group_leave(attempt.group);
	return 0;
}

static void *leave(void *group)
{
	BRAID(close, (uintptr_t)group);
	leaving--;
	return NULL;
}

void group_leave(braid_group group)
{
	held--;
	leaving++;
	struct aside aside; /* so that the thread is born deaf to the program's signals */
	put_aside(&aside);
	pthread_t thread;
	int error = pthread_create(&thread, NULL, leave, (void *)(uintptr_t)group);
	put_back(&aside);
	if (error)
		leave((void *)(uintptr_t)group);
	else
		pthread_detach(thread);
}

void group_await_leavers(void)
{
	nanoseconds deadline = now() + LEAVE_SECONDS * SECOND;
	while (leaving > 0 && now() < deadline)
		nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
}

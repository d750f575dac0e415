#include "comm.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "allocate.h"
#include "group.h"
#include "hosts.h"
#include "library.h"
#include "log.h"
#include "operation.h"
#include "report.h"

/* Two ranks send a tensor once each way with any library. */
enum { FEWEST_RANKS = 3 };

/* Time in collectives, as a multiple of the cost of timing them, before that is done anew. */
enum { BORROWED_TIMINGS_LAST = 10, OWN_TIMINGS_LAST = 100 };

/* These are set within MPI_Init, alike on all ranks. */
static bool active;
static struct settings settings;
static int keyval;
static struct timings world_timings;
static nanoseconds join_cost;

static pthread_mutex_t joined_lock = PTHREAD_MUTEX_INITIALIZER;
static struct comm joined = {.previous = &joined, .next = &joined};

static void enlist(struct comm *comm)
{
	pthread_mutex_lock(&joined_lock);
	comm->previous = &joined;
	comm->next = joined.next;
	comm->next->previous = comm;
	joined.next = comm;
	pthread_mutex_unlock(&joined_lock);
}

static void leave(struct comm *comm)
{
	pthread_mutex_lock(&joined_lock);
	comm->previous->next = comm->next;
	comm->next->previous = comm->previous;
	pthread_mutex_unlock(&joined_lock);
	group_leave(comm->group);
	comm->group = 0;
	comm->state = MPI_ONLY;
}

void comm_retain(struct comm *comm)
{
	comm->references++;
}

void comm_release(struct comm *comm)
{
	if (--comm->references > 0)
		return;
	if (comm->group)
		leave(comm);
	free(comm);
}

static int on_free(MPI_Comm handle, int key, void *value, void *extra)
{
	(void)handle, (void)key, (void)extra;
	struct comm *comm = value;
	comm->freed = true;
	comm_release(comm);
	return MPI_SUCCESS;
}

static struct comm *attach(MPI_Comm handle)
{
	struct comm *comm = allocate(1, sizeof *comm);
	*comm = (struct comm){.handle = handle, .timings = world_timings, .references = 1};
	comm->credit = BORROWED_TIMINGS_LAST * world_timings.cost;
	int inter;
	mpi.Comm_test_inter(handle, &inter);
	mpi.Comm_rank(handle, &comm->rank);
	mpi.Comm_size(handle, &comm->size);
	if (inter || comm->size < (settings.mode == MODE_ALWAYS ? 2 : FEWEST_RANKS))
		comm->state = MPI_ONLY;
	mpi.Comm_set_attr(handle, keyval, comm);
	return comm;
}

static struct comm *find(MPI_Comm handle)
{
	struct comm *comm;
	int found;
	if (handle == MPI_COMM_NULL || mpi.Comm_get_attr(handle, keyval, &comm, &found) != MPI_SUCCESS)
		return NULL;
	return found ? comm : attach(handle);
}

static bool is_placed_for_braid(const struct comm *comm)
{
	enum spread spread = hosts_spread(comm->handle);
	return spread == SEVERAL_HOSTS || (spread == ONE_HOST && settings.mode == MODE_ALWAYS);
}

static void join(struct comm *comm)
{
	mpi.Barrier(comm->handle); /* a late rank is waited for here, where there is no limit */
	comm->group = group_join(comm->handle, settings.reproducible);
	comm->state = comm->group ? JOINED : MPI_ONLY;
	if (!comm->group)
		return;
	enlist(comm);
	if (comm->rank == 0)
		report_join();
}

/* A communicator that lives for a few calls is not worth a join. One is made once it would have paid for itself. */
static void join_if_due(struct comm *comm, const struct call *call)
{
	bool due = settings.mode == MODE_ALWAYS || settings.reproducible;
	if (!due) {
		struct timing estimate = timings_estimate(&comm->timings, call);
		if (estimate.braid_wins && estimate.braid < estimate.mpi && comm->forgone < join_cost)
			comm->forgone += estimate.mpi - estimate.braid;
		due = comm->forgone >= join_cost;
	}
	if (!due || call->nonblocking)
		return;
	if (is_placed_for_braid(comm))
		join(comm);
	else
		comm->state = MPI_ONLY;
}

/* If this fails the choices stay, and calls find out for themselves whether the group has broken. */
static bool measure(struct comm *comm)
{
	bool measured = timings_measure(&comm->timings, comm->handle, comm->group);
	comm->credit = OWN_TIMINGS_LAST * comm->timings.cost;
	if (measured && comm->handle == MPI_COMM_WORLD)
		report_timings(&comm->timings);
	return measured;
}

static bool braid_is_quicker(struct comm *comm, const struct call *call)
{
	if (comm->credit <= 0 && !call->nonblocking)
		measure(comm);
	struct timing estimate = timings_estimate(&comm->timings, call);
	if (comm->credit > 0)
		comm->credit -= estimate.braid_wins ? estimate.braid : estimate.mpi;
	return estimate.braid_wins;
}

struct comm *comm_choose(MPI_Comm handle, const struct call *call)
{
	struct comm *comm = active && call->possible ? find(handle) : NULL;
	if (!comm || call->root < 0 || call->root >= comm->size)
		return NULL;
	if (comm->state == UNJOINED)
		join_if_due(comm, call);
	if (comm->state != JOINED)
		return NULL;
	/* The libraries round differently, so no timing may decide these. Braid has no reproducible product. */
	if (settings.reproducible && call->floating)
		return call->op == BRAID_PROD ? NULL : comm;
	return settings.mode == MODE_ALWAYS || braid_is_quicker(comm, call) ? comm : NULL;
}

static const char *join_world(struct comm *world)
{
	if (world->state == MPI_ONLY)
		return "the job has too few ranks to gain";
	hosts_learn();
	if (!is_placed_for_braid(world))
		return "all ranks are on one host";
	if (!settings.host_buffers && hosts_have_gpu_driver()) {
		if (world->rank == 0)
			say("running on MPI alone, since Braid cannot read a GPU's memory and a GPU's driver is loaded: "
			    "set BRAID_MPI_HOST_BUFFERS=1 if the program reduces only the host's");
		return "buffers may be on a GPU";
	}
	library_load(); /* not part of what a further join costs */
	mpi.Barrier(world->handle);
	join_cost = now();
	join(world);
	join_cost = now() - join_cost;
	if (world->state != JOINED)
		return "it could not join";
	mpi.Allreduce(MPI_IN_PLACE, &join_cost, 1, MPI_INT64_T, MPI_MAX, world->handle);

	operation_setup();
	if (settings.mode == MODE_AUTO && !measure(world)) {
		if (world->rank == 0)
			say("running on MPI alone, since Braid's first calls failed");
		leave(world);
		return "its first calls failed";
	}
	world_timings = world->timings;
	return NULL;
}

const char *comm_setup(struct settings agreed)
{
	settings = agreed;
	keyval = real_keyval(on_free);
	const char *why_not = join_world(attach(MPI_COMM_WORLD));
	active = !why_not;
	return why_not;
}

void comm_teardown(void)
{
	if (active)
		mpi.Barrier(MPI_COMM_WORLD); /* from here on no rank needs another */
	active = false;
	while (joined.next != &joined)
		leave(joined.next);
	group_await_leavers();
}

int comm_error_code(struct comm *comm, braid_status status)
{
	if (status == BRAID_OK)
		return MPI_SUCCESS;
	if (status == BRAID_INVALID) /* all other arguments were checked in choosing */
		return MPI_ERR_BUFFER;
	if (!comm->failure) {
		say("%s", library.error_message()); /* a fatal handler may not get the words out */
		char words[MPI_MAX_ERROR_STRING];
		snprintf(words, sizeof words, "%s", library.error_message());
		int code = MPI_ERR_OTHER;
		if (mpi.Add_error_code(MPI_ERR_OTHER, &code) == MPI_SUCCESS)
			mpi.Add_error_string(code, words);
		comm->failure = code;
	}
	return comm->failure;
}

int comm_raise(struct comm *comm, int code)
{
	if (code != MPI_SUCCESS)
		mpi.Comm_call_errhandler(comm->freed ? MPI_COMM_WORLD : comm->handle, code);
	return code;
}

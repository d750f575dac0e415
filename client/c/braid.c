/* The entry points. They hold what Go cannot: the guard against forks, and each thread's last failure. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bridge.h"

#pragma GCC visibility push(hidden)
#include "_cgo_export.h"
#pragma GCC visibility pop

extern char **environ;

static pid_t loader;
static pthread_key_t failure_key;
static int have_key;

__attribute__((constructor)) static void on_load(void)
{
	loader = getpid();
	have_key = pthread_key_create(&failure_key, free) == 0;
}

/*
 * Not _Thread_local: Go makes all of a library's such variables come out of the few hundred bytes that
 * dlopen has to spare. Threads that cannot get memory share one record.
 */
static bridge_failure *last_failure(void)
{
	static bridge_failure shared;
	bridge_failure *own = have_key ? pthread_getspecific(failure_key) : &shared;
	if (!own && (own = calloc(1, sizeof *own)) && pthread_setspecific(failure_key, own) != 0) {
		free(own);
		own = NULL;
	}
	return own ? own : &shared;
}

static braid_status refuse(braid_status status, const char *message)
{
	bridge_failure *failure = last_failure();
	snprintf(failure->message, sizeof failure->message, "braid: %s", message);
	failure->blamed = 0;
	return status;
}

/* A fork has none of the Go runtime's threads, so any call into Go could hang there. */
#define IN_GO(function, ...)                                                                              \
	(getpid() == loader ? function(last_failure(), __VA_ARGS__) :                                      \
			      refuse(BRAID_FORKED, "a forked process cannot use the library that its parent " \
						   "loaded: fork before loading it, or start a new program"))

const char *braid_version(void)
{
	return getpid() == loader ? goVersion() : "unknown";
}

const char *braid_error_message(void)
{
	return last_failure()->message;
}

size_t braid_error_ranks(int32_t *ranks, size_t capacity)
{
	const bridge_failure *failure = last_failure();
	for (size_t i = 0; ranks && i < capacity && i < failure->blamed; i++)
		ranks[i] = failure->ranks[i];
	return failure->blamed;
}

braid_status braid_join_start(const braid_config *config, braid_group *group)
{
	braid_config known = BRAID_CONFIG_INIT;
	if (config) {
		if (config->size < offsetof(braid_config, compress) /* the first release's */ || config->size > 4096)
			return refuse(BRAID_INVALID, "the size in the braid_config is wrong: begin with BRAID_CONFIG_INIT");
		for (size_t i = sizeof known; i < config->size; i++)
			if (((const char *)config)[i])
				return refuse(BRAID_INVALID, "the braid_config sets a field that this release lacks");
		memcpy(&known, config, config->size < sizeof known ? offsetof(braid_config, compress) : sizeof known);
	}
	return IN_GO(goJoinStart, &known, environ, group);
}

braid_status braid_join_wait(braid_group group, int64_t timeout_ms)
{
	return IN_GO(goJoinWait, group, timeout_ms);
}

braid_status braid_join(const braid_config *config, braid_group *group)
{
	braid_status status = braid_join_start(config, group);
	if (status == BRAID_OK && (status = braid_join_wait(*group, BRAID_FOREVER)) != BRAID_OK) {
		braid_close(*group);
		*group = 0;
	}
	return status;
}

braid_status braid_ticket(braid_group group, char ticket[BRAID_TICKET_SIZE])
{
	return IN_GO(goTicket, group, ticket);
}

braid_status braid_rank(braid_group group, int32_t *rank)
{
	int32_t size;
	return IN_GO(goPlace, group, rank, &size);
}

braid_status braid_size(braid_group group, int32_t *size)
{
	int32_t rank;
	return IN_GO(goPlace, group, &rank, size);
}

braid_status braid_counter(braid_group group, const char *name, uint64_t *value)
{
	return IN_GO(goCounter, group, (char *)name, value);
}

braid_status braid_abort(braid_group group, const char *reason)
{
	return IN_GO(goAbort, group, (char *)reason);
}

braid_status braid_shrink(braid_group group, braid_group *next)
{
	return IN_GO(goShrink, group, next);
}

braid_status braid_close(braid_group group)
{
	return IN_GO(goClose, group);
}

static braid_status operate(braid_group group, braid_request *request, bridge_call call)
{
	return IN_GO(goOperate, group, &call, request);
}

braid_status braid_allreduce(braid_group group, void *dst, const void *src, size_t count, braid_type type,
			     braid_op op, braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_ALLREDUCE, dst, src, count, type, op, 0, 0});
}

braid_status braid_reduce(braid_group group, void *dst, const void *src, size_t count, braid_type type,
			  braid_op op, int32_t root, braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_REDUCE, dst, src, count, type, op, root, 0});
}

braid_status braid_reduce_scatter(braid_group group, void *dst, const void *src, size_t count,
				  braid_type type, braid_op op, braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_REDUCE_SCATTER, dst, src, count, type, op, 0, 0});
}

braid_status braid_allreduce_feedback(braid_group group, void *dst, const void *src, size_t count, braid_type type,
				      braid_op op, braid_feedback feedback, braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_ALLREDUCE, dst, src, count, type, op, 0, feedback});
}

braid_status braid_reduce_feedback(braid_group group, void *dst, const void *src, size_t count, braid_type type,
				   braid_op op, int32_t root, braid_feedback feedback, braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_REDUCE, dst, src, count, type, op, root, feedback});
}

braid_status braid_reduce_scatter_feedback(braid_group group, void *dst, const void *src, size_t count,
					   braid_type type, braid_op op, braid_feedback feedback,
					   braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_REDUCE_SCATTER, dst, src, count, type, op, 0, feedback});
}

braid_status braid_feedback_create(size_t count, braid_feedback *feedback)
{
	return IN_GO(goFeedbackCreate, count, feedback);
}

braid_status braid_feedback_save(braid_feedback feedback, float *values, size_t count)
{
	return IN_GO(goFeedbackCopy, feedback, values, count, 0);
}

braid_status braid_feedback_load(braid_feedback feedback, const float *values, size_t count)
{
	return IN_GO(goFeedbackCopy, feedback, (float *)values, count, 1);
}

braid_status braid_feedback_destroy(braid_feedback feedback)
{
	return IN_GO(goFeedbackDestroy, feedback);
}

braid_status braid_broadcast(braid_group group, void *buffer, size_t count, braid_type type, int32_t root,
			     braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_BROADCAST, buffer, NULL, count, type, 0, root, 0});
}

braid_status braid_allgather(braid_group group, void *dst, const void *src, size_t count, braid_type type,
			     braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_ALLGATHER, dst, src, count, type, 0, 0, 0});
}

braid_status braid_gather(braid_group group, void *dst, const void *src, size_t count, braid_type type,
			  int32_t root, braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_GATHER, dst, src, count, type, 0, root, 0});
}

braid_status braid_scatter(braid_group group, void *dst, const void *src, size_t count, braid_type type,
			   int32_t root, braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_SCATTER, dst, src, count, type, 0, root, 0});
}

braid_status braid_alltoall(braid_group group, void *dst, const void *src, size_t count, braid_type type,
			    braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_ALLTOALL, dst, src, count, type, 0, 0, 0});
}

braid_status braid_barrier(braid_group group, braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_BARRIER, NULL, NULL, 0, BRAID_UINT8, 0, 0, 0});
}

braid_status braid_send(braid_group group, const void *src, size_t count, braid_type type, int32_t to,
			braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_SEND, NULL, src, count, type, 0, to, 0});
}

braid_status braid_recv(braid_group group, void *dst, size_t count, braid_type type, int32_t from,
			braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_RECV, dst, NULL, count, type, 0, from, 0});
}

braid_status braid_wait(braid_request request, int64_t timeout_ms)
{
	return IN_GO(goWait, request, timeout_ms);
}

braid_status braid_release(braid_request request)
{
	return IN_GO(goRelease, request);
}

/* The entry points of groups, and what Go cannot hold for any: the guard against forks, and each thread's last failure. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "entry.h"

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
bridge_failure *bridge_last_failure(void)
{
	static bridge_failure shared;
	bridge_failure *own = have_key ? pthread_getspecific(failure_key) : &shared;
	if (!own && (own = calloc(1, sizeof *own)) && pthread_setspecific(failure_key, own) != 0) {
		free(own);
		own = NULL;
	}
	return own ? own : &shared;
}

braid_status bridge_refuse(braid_status status, const char *message)
{
	bridge_failure *failure = bridge_last_failure();
	snprintf(failure->message, sizeof failure->message, "braid: %s", message);
	failure->blamed = 0;
	return status;
}

int bridge_forked(void)
{
	return getpid() != loader;
}

const char *braid_version(void)
{
	return bridge_forked() ? "unknown" : goVersion();
}

const char *braid_error_message(void)
{
	return bridge_last_failure()->message;
}

size_t braid_error_ranks(int32_t *ranks, size_t capacity)
{
	const bridge_failure *failure = bridge_last_failure();
	for (size_t i = 0; ranks && i < capacity && i < failure->blamed; i++)
		ranks[i] = failure->ranks[i];
	return failure->blamed;
}

braid_status braid_join_start(const braid_config *config, braid_group *group)
{
	braid_config known = BRAID_CONFIG_INIT;
	if (config) {
		if (config->size < offsetof(braid_config, compress) /* the first release's */ || config->size > 4096)
			return bridge_refuse(BRAID_INVALID, "the size in the braid_config is wrong: begin with BRAID_CONFIG_INIT");
		for (size_t i = sizeof known; i < config->size; i++)
			if (((const char *)config)[i])
				return bridge_refuse(BRAID_INVALID, "the braid_config sets a field that this release lacks");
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

braid_status braid_give_ticket(braid_group group, const char *ticket)
{
	return IN_GO(goGiveTicket, group, (char *)ticket);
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

braid_status braid_set_timeout(braid_group group, int64_t timeout_ms)
{
	return IN_GO(goSetTimeout, group, timeout_ms);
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

braid_status braid_grow(braid_group group, braid_group *next)
{
	return IN_GO(goGrow, group, next);
}

braid_status braid_waiting(braid_group group, int32_t *count)
{
	return IN_GO(goWaiting, group, count);
}

braid_status braid_origin(braid_group group, int32_t *ranks, size_t count)
{
	return IN_GO(goOrigin, group, ranks, count);
}

braid_status braid_close(braid_group group)
{
	return IN_GO(goClose, group);
}

/* What the entry points and the Go side pass each other. None of it is part of the ABI. */
#ifndef BRAID_BRIDGE_H
#define BRAID_BRIDGE_H

#include "braid.h"

typedef struct {
	char message[2048];
	int32_t ranks[256];
	size_t blamed;
} bridge_failure;

enum {
	BRIDGE_ALLREDUCE,
	BRIDGE_REDUCE,
	BRIDGE_REDUCE_SCATTER,
	BRIDGE_BROADCAST,
	BRIDGE_ALLGATHER,
	BRIDGE_GATHER,
	BRIDGE_SCATTER,
	BRIDGE_ALLTOALL,
	BRIDGE_BARRIER,
	BRIDGE_SEND,
	BRIDGE_RECV,
	BRIDGE_SEND_TAGGED,
	BRIDGE_RECV_TAGGED,
	BRIDGE_RECV_UP_TO,
	BRIDGE_PROBE
};

typedef struct {
	void *const *dst;
	const size_t *dst_counts;
	const void *const *src;
	const size_t *src_counts;
} bridge_parts;

typedef struct {
	int kind;
	void *dst;
	const void *src;
	size_t count;
	braid_type element;
	braid_op op;
	int32_t rank; /* the root or the peer */
	braid_feedback feedback;
	const bridge_parts *parts; /* if they differ in length */
	int32_t tag;
	braid_envelope *envelope;
} bridge_call;

#endif

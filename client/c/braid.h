/*
 * Braid's C interface. docs/c.md is its manual; the promises are those of the Go library.
 *
 * Every function may be called from any thread. Those that return a braid_status leave the details of a
 * failure for braid_error_message and braid_error_ranks on the calling thread. Within one major version
 * of libbraid.so, functions, values and the fields of braid_config are only ever added.
 */
#ifndef BRAID_H
#define BRAID_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Handles are never 0 and never used twice, so a stale one is an error and not a crash. */
typedef uint64_t braid_group;
typedef uint64_t braid_request;
typedef uint64_t braid_feedback;

typedef int32_t braid_status;
enum {
	BRAID_OK = 0,
	BRAID_PENDING = 1,   /* a timed wait ran out; what it waited for goes on */
	BRAID_INVALID = 2,   /* refused for its own arguments; it breaks nothing, and does not count as made */
	BRAID_RANK_LOST = 3, /* ranks died, froze or left; these four break the group */
	BRAID_TIMEOUT = 4,   /* ranks are alive, but did not make the call in time */
	BRAID_MISMATCH = 5,  /* ranks made unlike calls */
	BRAID_ABORTED = 6,   /* a rank gave up */
	BRAID_CLOSED = 7,    /* the group was closed or shrunk meanwhile */
	BRAID_FAILED = 8,    /* joining or shrinking failed for another reason, such as a bad setting */
	BRAID_FORKED = 9,    /* this process is a fork of the one that loaded the library */
	BRAID_INTERNAL = 10, /* a fault in Braid itself */
	BRAID_WITHDRAWN = 11 /* braid_withdraw took the receive back */
};

typedef int32_t braid_type;
enum {
	BRAID_INT8 = 1,
	BRAID_INT16 = 2,
	BRAID_INT32 = 3,
	BRAID_INT64 = 4,
	BRAID_UINT8 = 5,
	BRAID_UINT16 = 6,
	BRAID_UINT32 = 7,
	BRAID_UINT64 = 8,
	BRAID_FLOAT16 = 9,
	BRAID_BFLOAT16 = 10,
	BRAID_FLOAT32 = 11,
	BRAID_FLOAT64 = 12
};

typedef int32_t braid_op;
enum { BRAID_SUM = 1, BRAID_AVG = 2, BRAID_MIN = 3, BRAID_MAX = 4, BRAID_PROD = 5 };
/* For integers only. The last three are logical: they take any value but 0 for true, and give 0 or 1. */
enum { BRAID_BIT_AND = 6, BRAID_BIT_OR = 7, BRAID_BIT_XOR = 8, BRAID_AND = 9, BRAID_OR = 10, BRAID_XOR = 11 };
/* One of these, as in BRAID_AVG | BRAID_CODE_INT8, takes the place of the group's code, at any size. NONE is exact. */
enum { BRAID_CODE_NONE = 0x10, BRAID_CODE_BF16 = 0x20, BRAID_CODE_INT8 = 0x30, BRAID_CODE_INT4 = 0x40 };

#define BRAID_FOREVER (-1)     /* as a timeout */
#define BRAID_TICKET_SIZE 2049 /* holds any ticket, with its NUL */
#define BRAID_TICKET_LATER "later" /* as a config's ticket: braid_give_ticket will bring it */

/* Begin with BRAID_CONFIG_INIT. What is left 0 or NULL comes from the environment as it is at the join. */
typedef struct braid_config {
	size_t size;              /* of this struct, as the caller was compiled */
	int32_t rank, world_size; /* rank is taken as given if world_size is not 0 */
	const char *job;
	const char *switches;
	const char *rendezvous;
	const char *key_file;
	/*
	 * To meet without a switch, a rendezvous or a name: rank 0 passes "", asks braid_ticket for the text,
	 * and gets it to the others by any means. They pass that text.
	 */
	const char *ticket;
	int64_t timeout_ms, dead_after_ms;
	int32_t insecure, reproducible;
	const char *compress; /* "none", "bf16", "int8" or "int4": the code of float sums of 64 KiB and more */
	int64_t replacement;  /* wait for a running job's braid_grow; rank and world_size are then ignored */
} braid_config;

#define BRAID_CONFIG_INIT {sizeof(braid_config), 0, 0, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, NULL, 0}

/* The release of the library. */
const char *braid_version(void);

/* Why this thread's latest failed call failed. It is valid until the next failure on this thread. */
const char *braid_error_message(void);
/* Returns how many ranks that failure blames, at most 256, and writes up to capacity of them. */
size_t braid_error_ranks(int32_t *ranks, size_t capacity);

/* Waits until all ranks have joined. config may be NULL. After a failure there is nothing to close. */
braid_status braid_join(const braid_config *config, braid_group *group);
/* Begins to join. If this succeeds the group must be closed, whatever comes of the join. */
braid_status braid_join_start(const braid_config *config, braid_group *group);
/* Returns the outcome of the join, or BRAID_PENDING. */
braid_status braid_join_wait(braid_group group, int64_t timeout_ms);
/*
 * Writes rank 0's ticket, which is there soon after braid_join_start. Once the group is joined, any rank may ask, for a
 * replacement's sake; that ticket lasts while rank 0 is the same process. In an insecure job a ticket is a secret.
 */
braid_status braid_ticket(braid_group group, char ticket[BRAID_TICKET_SIZE]);
/* Gives a join the ticket that it started without, or a waiting replacement a newer one. Later it does nothing. */
braid_status braid_give_ticket(braid_group group, const char *ticket);

braid_status braid_rank(braid_group group, int32_t *rank);
braid_status braid_size(braid_group group, int32_t *size);
/* Replaces this rank's timeout, for calls in flight and later groups too. BRAID_FOREVER is no limit. */
braid_status braid_set_timeout(braid_group group, int64_t timeout_ms);
/*
 * Reads "operations", "contributions", "partials", "sent", "resent", "switch_failures" or "switches"; or, in bytes
 * of the calls that had a code, "coded_bf16", "coded_int8", "coded_int4", "waived" or "saved".
 */
braid_status braid_counter(braid_group group, const char *name, uint64_t *value);
/*
 * These write JSON: Go's allreduce.Stats, with times in nanoseconds; the list of verdicts on why the job is slow or
 * stuck; and the flight recorder, for `switchd doctor`. As with snprintf, *length is that of the whole text without
 * its NUL, and the text is cut short if that is not less than capacity. They also serve a broken group.
 */
braid_status braid_stats(braid_group group, char *json, size_t capacity, size_t *length);
braid_status braid_diagnosis(braid_group group, char *json, size_t capacity, size_t *length);
braid_status braid_record(braid_group group, char *json, size_t capacity, size_t *length);

/* Breaks the group: every rank's calls fail at once, with the reason. */
braid_status braid_abort(braid_group group, const char *reason);
/* Makes a new group of the ranks that are left; all of them call it. Both groups must be closed. */
braid_status braid_shrink(braid_group group, braid_group *next);
/* The same, and admits the replacements that wait, as the highest ranks. */
braid_status braid_grow(braid_group group, braid_group *next);
/* Tells how many replacements wait. All ranks call it, as they would an operation, and get the same answer. */
braid_status braid_waiting(braid_group group, int32_t *count);
/* Writes, for each rank of a group from braid_shrink or braid_grow, its number in the old one, or -1 if it is new. */
braid_status braid_origin(braid_group group, int32_t *ranks, size_t count);
/* Leaves once the peers have what they need, and fails what is in flight. The handle is gone in any case. */
braid_status braid_close(braid_group group);

/*
 * Operations. count is the number of elements in one rank's part; a buffer marked [n] has a part for each
 * rank. Buffers are aligned for their type. dst and src are apart, or one is exactly the other, or this
 * rank's part of it; for braid_alltoall they are apart. One that only the root uses may be NULL elsewhere.
 *
 * With a NULL request the call waits. Otherwise it returns at once; if it returns BRAID_OK, the buffers
 * belong to Braid until braid_wait has returned other than BRAID_PENDING, or braid_release has returned.
 */
braid_status braid_allreduce(braid_group group, void *dst, const void *src, size_t count, braid_type type,
			     braid_op op, braid_request *request);
braid_status braid_reduce(braid_group group, void *dst, const void *src, size_t count, braid_type type,
			  braid_op op, int32_t root, braid_request *request);
braid_status braid_reduce_scatter(braid_group group, void *dst, const void *src /* [n] */, size_t count,
				  braid_type type, braid_op op, braid_request *request);
braid_status braid_broadcast(braid_group group, void *buffer, size_t count, braid_type type, int32_t root,
			     braid_request *request);
braid_status braid_allgather(braid_group group, void *dst /* [n] */, const void *src, size_t count,
			     braid_type type, braid_request *request);
braid_status braid_gather(braid_group group, void *dst /* [n] */, const void *src, size_t count,
			  braid_type type, int32_t root, braid_request *request);
braid_status braid_scatter(braid_group group, void *dst, const void *src /* [n] */, size_t count,
			   braid_type type, int32_t root, braid_request *request);
braid_status braid_alltoall(braid_group group, void *dst /* [n] */, const void *src /* [n] */, size_t count,
			    braid_type type, braid_request *request);
braid_status braid_barrier(braid_group group, braid_request *request);

/*
 * The same with parts of any lengths, 0 included. A list of parts is an array of pointers and one of counts, each with
 * an entry for every rank; they are read before the call returns. If two ranks disagree on a count, all get
 * BRAID_MISMATCH. No part that is written overlaps another, but this rank's own may be exactly its source.
 */
braid_status braid_allgatherv(braid_group group, void *const *dst, const size_t *dst_counts, const void *src,
			      size_t count, braid_type type, braid_request *request);
braid_status braid_gatherv(braid_group group, void *const *dst, const size_t *dst_counts, const void *src,
			   size_t count, braid_type type, int32_t root, braid_request *request);
braid_status braid_scatterv(braid_group group, void *dst, size_t count, const void *const *src,
			    const size_t *src_counts, braid_type type, int32_t root, braid_request *request);
braid_status braid_alltoallv(braid_group group, void *const *dst, const size_t *dst_counts, const void *const *src,
			     const size_t *src_counts, braid_type type, braid_request *request);
braid_status braid_reduce_scatterv(braid_group group, void *dst, size_t count, const void *const *src,
				   const size_t *src_counts, braid_type type, braid_op op, braid_request *request);

/*
 * Error feedback: what rounding has left out of one tensor's coded sums, which goes into the next. count is that of
 * the whole of src. It belongs to no group, and serves one call at a time. A call leaves it unchanged if it fails,
 * travels with no code, or meets an infinity or a NaN. It may be destroyed while a call has it.
 */
braid_status braid_feedback_create(size_t count, braid_feedback *feedback);
braid_status braid_feedback_save(braid_feedback feedback, float *values, size_t count);
braid_status braid_feedback_load(braid_feedback feedback, const float *values, size_t count);
braid_status braid_feedback_destroy(braid_feedback feedback);
/* The reductions above, with a feedback, or 0 for none. */
braid_status braid_allreduce_feedback(braid_group group, void *dst, const void *src, size_t count, braid_type type,
				      braid_op op, braid_feedback feedback, braid_request *request);
braid_status braid_reduce_feedback(braid_group group, void *dst, const void *src, size_t count, braid_type type,
				   braid_op op, int32_t root, braid_feedback feedback, braid_request *request);
braid_status braid_reduce_scatter_feedback(braid_group group, void *dst, const void *src /* [n] */, size_t count,
					   braid_type type, braid_op op, braid_feedback feedback,
					   braid_request *request);

/* These match in order for each pair of ranks, apart from the collectives. A send ends once it is received. */
braid_status braid_send(braid_group group, const void *src, size_t count, braid_type type, int32_t to,
			braid_request *request);
braid_status braid_recv(braid_group group, void *dst, size_t count, braid_type type, int32_t from,
			braid_request *request);

#define BRAID_ANY_RANK (-1)
#define BRAID_ANY_TAG (-1)

/* Describes a message: its sender, its tag, and its length in its own elements and in bytes. */
typedef struct braid_envelope {
	int32_t rank, tag;
	uint64_t count, bytes;
} braid_envelope;

/*
 * Messages with tags, from 0 up; braid_send and braid_recv have the tag 0. The peer may be this rank. A receive takes
 * the oldest message with its sender and tag, which has its type and count; for braid_recv_up_to it may be shorter.
 * braid_probe leaves the message to be received. envelope may be NULL, and is written only if request is NULL.
 */
braid_status braid_send_tagged(braid_group group, const void *src, size_t count, braid_type type, int32_t to,
			       int32_t tag, braid_request *request);
braid_status braid_recv_tagged(braid_group group, void *dst, size_t count, braid_type type, int32_t from,
			       int32_t tag, braid_envelope *envelope, braid_request *request);
braid_status braid_recv_up_to(braid_group group, void *dst, size_t count, braid_type type, int32_t from,
			      int32_t tag, braid_envelope *envelope, braid_request *request);
braid_status braid_probe(braid_group group, int32_t from, int32_t tag, braid_envelope *envelope,
			 braid_request *request);
/* Is braid_wait with a timeout of 0, and with BRAID_OK also writes the envelope of a receive or a probe. */
braid_status braid_request_envelope(braid_request request, braid_envelope *envelope);
/* Ends a receive or a probe with BRAID_WITHDRAWN, if it has met no message. Any other request goes on. */
braid_status braid_withdraw(braid_request request);

/* Returns the outcome of an operation, as often as it is asked, or BRAID_PENDING. A timeout of 0 polls. */
braid_status braid_wait(braid_request request, int64_t timeout_ms);
/*
 * Is braid_wait with a timeout of 0, after this thread has moved the packets of a small operation for up to limit_ms.
 * That is quicker than sleeping, and keeps a core busy.
 */
braid_status braid_spin(braid_request request, int64_t limit_ms);
/* Forgets a request, as must be done once with each. If it has not ended, that aborts its group. */
braid_status braid_release(braid_request request);

/* Converts float32 to float16 or bfloat16, rounding to nearest even, or back. The buffers are apart. */
braid_status braid_convert(void *dst, braid_type dst_type, const void *src, braid_type src_type, size_t count);

#ifdef __cplusplus
}
#endif

#endif

/* The proxy's CollNet transport. Its copies to and from the slots stand for the GPU's. */
#include "host.h"

static size_t buffer_size(const struct collective *k)
{
	return 2 * k->slot_size * (size_t)k->depth;
}

ncclResult_t connect_collective(struct communicator *c, struct collective *k, int depth, size_t slot_size)
{
	char own[NCCL_NET_HANDLE_MAXSIZE], all[MOST_RANKS][NCCL_NET_HANDLE_MAXSIZE];
	void *listener, *handles[MOST_RANKS];
	EXPECT(depth <= NCCL_NET_MAX_REQUESTS);
	*k = (struct collective){.slot_size = slot_size, .depth = depth};
	MUST(collnet.listen(c->collnet_context, 0, own, &listener));
	exchange(c, own, all, sizeof own);
	/* NCCL lists handles by their GPUs' ranks, and numbers the callers by their nodes. */
	for (int r = 0; r < ranks; r++)
		handles[r] = all[(r + c->id) % ranks];
	ncclResult_t result = collnet.connect(handles, ranks, rank, listener, &k->comm);
	EXPECT((result == ncclSuccess) == (k->comm != NULL));
	if (result != ncclSuccess)
		return result;
	MUST(collnet.closeListen(listener));
	k->buffer = allocate(buffer_size(k));
	return collnet.regMr(k->comm, k->buffer, buffer_size(k), NCCL_PTR_HOST, &k->region);
}

static char *slot_of(const struct collective *k, size_t piece, int receives)
{
	return k->buffer + k->slot_size * (piece % (size_t)k->depth + (size_t)(receives * k->depth));
}

static size_t piece_length(const struct collective *k, size_t piece, size_t bytes)
{
	size_t left = bytes - piece * k->slot_size;
	return left < k->slot_size ? left : k->slot_size;
}

ncclResult_t allreduce(struct collective *k, void *dst, const void *src, size_t bytes, ncclDataType_t type, ncclRedOp_t op)
{
	void *requests[NCCL_NET_MAX_REQUESTS];
	size_t pieces = (bytes + k->slot_size - 1) / k->slot_size, depth = (size_t)k->depth, posted = 0;
	for (size_t ended = 0; ended < pieces;) {
		ncclResult_t result;
		for (; posted < pieces && posted < ended + depth; posted++) {
			memcpy(slot_of(k, posted, 0), (const char *)src + posted * k->slot_size, piece_length(k, posted, bytes));
			result = collnet.iallreduce(k->comm, slot_of(k, posted, 0), slot_of(k, posted, 1), k->slot_size / width(type),
						    type, op, k->region, k->region, &requests[posted % depth]);
			if (result != ncclSuccess)
				return result;
			EXPECT(requests[posted % depth] != NULL);
		}
		int done = -1, size = -1;
		if ((result = collnet.test(requests[ended % depth], &done, &size)) != ncclSuccess)
			return result;
		if (!done) {
			idle();
			continue;
		}
		EXPECT(done == 1 && (size_t)size == k->slot_size);
		memcpy((char *)dst + ended * k->slot_size, slot_of(k, ended, 1), piece_length(k, ended, bytes));
		ended++;
	}
	return ncclSuccess;
}

void close_collective(struct collective *k)
{
	MUST(collnet.deregMr(k->comm, k->region));
	give_back(k->buffer, buffer_size(k));
	pause_for(20000); /* for any use of it to show */
	MUST(collnet.closeColl(k->comm));
}

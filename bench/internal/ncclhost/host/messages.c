/* The proxy's point-to-point transport. */
#include "host.h"

struct handle {
	char bytes[NCCL_NET_HANDLE_MAXSIZE];
};

static size_t buffer_size(const struct connection *c)
{
	return c->slot_size * (size_t)c->depth;
}

/* try_connecting is one poll of one end, and reports whether that is now connected. */
static int try_connecting(struct communicator *c, struct connection *end, void *listener, struct handle *handle)
{
	ncclNetDeviceHandle_v12_t *offload = NULL;
	if (end->sends)
		MUST(net.connect(c->net_context, 0, handle, &end->comm, &offload));
	else
		MUST(net.accept(listener, &end->comm, &offload));
	EXPECT(offload == NULL);
	if (!end->comm)
		return 0;
	if (!end->sends)
		MUST(net.closeListen(listener));
	end->buffer = allocate(buffer_size(end));
	MUST(net.regMr(end->comm, end->buffer, buffer_size(end), NCCL_PTR_HOST, &end->region));
	return 1;
}

/* One thread polls every end in turn, so a connect or accept that waited for its peer would hang here. */
void connect_mesh(struct communicator *c, struct mesh *m, int channels, int depth, size_t slot_size)
{
	int each = ranks * channels;
	struct handle *own = calloc((size_t)each, sizeof *own), *all = calloc((size_t)(each * ranks), sizeof *all);
	void **listeners = calloc((size_t)each, sizeof *listeners);
	*m = (struct mesh){calloc(2 * (size_t)each, sizeof *m->connections), 0};
	EXPECT(own && all && listeners && m->connections && depth <= NCCL_NET_MAX_REQUESTS);
	for (int i = 0; i < each; i++) {
		if (i / channels == rank)
			continue;
		void *early = NULL;
		ncclNetDeviceHandle_v12_t *offload = NULL;
		MUST(net.listen(c->net_context, 0, &own[i], &listeners[i]));
		MUST(net.accept(listeners[i], &early, &offload));
		EXPECT(early == NULL);
		for (int sends = 0; sends < 2; sends++)
			m->connections[m->count++] = (struct connection){
				.peer = i / channels, .channel = i % channels, .sends = sends, .slot_size = slot_size, .depth = depth};
	}
	exchange(c, own, all, (size_t)each * sizeof *own);
	for (int left = m->count; left > 0; idle()) {
		for (struct connection *end = m->connections; end < m->connections + m->count; end++)
			if (!end->comm)
				left -= try_connecting(c, end, listeners[end->peer * channels + end->channel],
						       &all[end->peer * each + rank * channels + end->channel]);
	}
	free(own);
	free(all);
	free(listeners);
}

size_t full_length(const struct connection *c, long message)
{
	(void)message;
	return c->slot_size;
}

size_t varied_length(const struct connection *c, long message)
{
	size_t lengths[] = {c->slot_size, 0, 1, 16, 1471, c->slot_size / 3, c->slot_size - 1};
	return lengths[(size_t)(message + c->channel) % LENGTH(lengths)];
}

/* A message's bytes tell it from those of any other pair, channel or turn, and their places from each other. */
static unsigned char byte_at(const struct connection *c, long message, size_t i)
{
	int from = c->sends ? rank : c->peer, to = c->sends ? c->peer : rank;
	return (unsigned char)((size_t)(from * 89 + to * 17 + c->channel * 53 + message * 7) + i + (i >> 8) * 3 + (i >> 16));
}

enum { UNTOUCHED = 0x5c };

static unsigned char *slot_of(const struct connection *c, long message)
{
	return c->buffer + c->slot_size * (size_t)(message % c->depth);
}

static void prepare(const struct connection *c, long message, unsigned char *slot, size_t length)
{
	if (!c->sends)
		slot[c->slot_size - 1] = UNTOUCHED;
	for (size_t i = 0; c->sends && i < length; i++)
		slot[i] = byte_at(c, message, i);
}

static ncclResult_t post(struct connection *c, unsigned char *slot, size_t length, void *region)
{
	void **request = &c->requests[c->posted % c->depth], *data = slot, *profile = NULL;
	if (c->sends)
		return net.isend(c->comm, slot, length, rank, region, NULL, request);
	if (c->posted % 2) /* as for the LL protocols */
		*request = (void *)NCCL_NET_OPTIONAL_RECV_COMPLETION;
	return net.irecv(c->comm, 1, &data, &c->slot_size, &c->peer, &region, &profile, request);
}

static void check_arrival(const struct connection *c, long message, const unsigned char *slot, size_t length)
{
	size_t wrong = 0;
	for (size_t i = 0; i < length; i++)
		wrong += slot[i] != byte_at(c, message, i);
	EXPECT(wrong == 0 && (length == c->slot_size || slot[c->slot_size - 1] == UNTOUCHED));
}

ncclResult_t progress(struct connection *c, long messages, length_of length, int *moved)
{
	ncclResult_t result = ncclSuccess;
	for (; c->posted < messages && c->posted < c->done + c->depth; c->posted++) {
		prepare(c, c->posted, slot_of(c, c->posted), length(c, c->posted));
		if ((result = post(c, slot_of(c, c->posted), length(c, c->posted), c->region)) != ncclSuccess)
			return result;
		EXPECT((uintptr_t)c->requests[c->posted % c->depth] > NCCL_NET_OPTIONAL_RECV_COMPLETION);
		*moved = 1;
	}
	int done = 0, size = -1;
	if (c->done < c->posted)
		result = net.test(c->requests[c->done % c->depth], &done, &size);
	if (result != ncclSuccess || !done)
		return result;
	EXPECT((size_t)size == length(c, c->done));
	if (!c->sends)
		check_arrival(c, c->done, slot_of(c, c->done), (size_t)size);
	c->done++;
	*moved = 1;
	return ncclSuccess;
}

ncclResult_t transfer(struct mesh *m, int first_channel, long messages, length_of length)
{
	for (int unfinished = 1; unfinished;) {
		int moved = 0;
		unfinished = 0;
		for (struct connection *c = m->connections; c < m->connections + m->count; c++) {
			if (c->channel < first_channel)
				continue;
			ncclResult_t result = progress(c, messages, length, &moved);
			if (result != ncclSuccess)
				return result;
			unfinished |= c->done < messages;
		}
		if (!moved)
			idle();
	}
	return ncclSuccess;
}

static size_t no_length(const struct connection *c, long message)
{
	(void)c;
	(void)message;
	return 0;
}

/*
 * Under NCCL the GPU fills and empties the slots, at no cost to the host's processors. So here each piece has a slot of
 * its own, which is filled before the clock starts and checked after it stops.
 */
long long timed_transfer(struct communicator *comm, struct connection *c, struct connection *back, long pieces)
{
	const size_t bytes = (size_t)pieces * c->slot_size;
	const long first = c->done;
	unsigned char *tensor = allocate(bytes);
	void *region;
	MUST(net.regMr(c->comm, tensor, bytes, NCCL_PTR_HOST, &region));
	memset(tensor, UNTOUCHED, bytes);
	for (long i = 0; i < pieces; i++)
		prepare(c, first + i, tensor + (size_t)i * c->slot_size, c->slot_size);
	barrier(comm);
	MUST(transfer(&(struct mesh){back, 1}, 0, back->done + 1, no_length)); /* ranks leave a barrier a millisecond apart */

	long long began = now();
	while (c->done < first + pieces) {
		for (; c->posted < first + pieces && c->posted < c->done + c->depth; c->posted++)
			MUST(post(c, tensor + (size_t)(c->posted - first) * c->slot_size, c->slot_size, region));
		int done = 0, size = -1;
		MUST(net.test(c->requests[c->done % c->depth], &done, &size));
		EXPECT(!done || (size_t)size == c->slot_size);
		if (done)
			c->done++;
		else
			idle();
	}
	long long nanoseconds = now() - began;

	barrier(comm);
	for (long i = 0; !c->sends && i < pieces; i++)
		check_arrival(c, first + i, tensor + (size_t)i * c->slot_size, c->slot_size);
	MUST(net.deregMr(c->comm, region));
	give_back(tensor, bytes);
	return nanoseconds;
}

/* NCCL frees a buffer before it closes its connection, whatever is still in flight. */
void close_mesh(struct mesh *m)
{
	for (struct connection *c = m->connections; c < m->connections + m->count; c++) {
		MUST(net.deregMr(c->comm, c->region));
		give_back(c->buffer, buffer_size(c));
		if (c->done < c->posted)
			pause_for(20000); /* for any use of it to show */
		MUST(c->sends ? net.closeSend(c->comm) : net.closeRecv(c->comm));
	}
	free(m->connections);
}

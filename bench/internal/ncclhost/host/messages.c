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

static ncclResult_t post(struct connection *c, size_t length)
{
	unsigned char *slot = slot_of(c, c->posted);
	void **request = &c->requests[c->posted % c->depth], *data = slot, *profile = NULL;
	if (c->sends) {
		for (size_t i = 0; i < length; i++)
			slot[i] = byte_at(c, c->posted, i);
		return net.isend(c->comm, slot, length, rank, c->region, NULL, request);
	}
	slot[c->slot_size - 1] = UNTOUCHED;
	if (c->posted % 2) /* as for the LL protocols */
		*request = (void *)NCCL_NET_OPTIONAL_RECV_COMPLETION;
	return net.irecv(c->comm, 1, &data, &c->slot_size, &c->peer, &c->region, &profile, request);
}

static void check_arrival(const struct connection *c, size_t length)
{
	const unsigned char *slot = slot_of(c, c->done);
	size_t wrong = 0;
	for (size_t i = 0; i < length; i++)
		wrong += slot[i] != byte_at(c, c->done, i);
	EXPECT(wrong == 0 && (length == c->slot_size || slot[c->slot_size - 1] == UNTOUCHED));
}

ncclResult_t progress(struct connection *c, long messages, length_of length, int *moved)
{
	ncclResult_t result = ncclSuccess;
	for (; c->posted < messages && c->posted < c->done + c->depth; c->posted++) {
		if ((result = post(c, length(c, c->posted))) != ncclSuccess)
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
		check_arrival(c, (size_t)size);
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

/* The net and CollNet tables. All state is in libbraid, which cannot be unloaded. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "tables.h"

#define BRAID braid_nccl_calls_1
#define NAME "Braid"

static int refuse(const char *why)
{
	BRAID.log(1, why);
	return INVALID_ARGUMENT;
}

/* CALL makes one of libbraid's, whose last argument is where it leaves an id. NCCL takes that as a pointer. */
#define CALL(out, function, ...)                              \
	nccl_id id = 0;                                       \
	int result = BRAID.function(__VA_ARGS__, &id);        \
	*(out) = (void *)id;                                  \
	return result

/*
 * NCCL 2.27 and 2.28 forget NCCL_NET_PLUGIN with their last communicator, and for the next one ask for libnccl-net.so.
 * An empty library of that name, which depends on this one, stays loaded to answer them. It is off the library path,
 * where it would be every job's plugin.
 */
static void answer_to_default_name(void)
{
	if (!dlopen("$ORIGIN/braid/libnccl-net.so", RTLD_NOW | RTLD_LOCAL))
		BRAID.log(0, "braid/libnccl-net.so is not beside the plugin, so NCCL may drop it with the last communicator");
}

/*
 * Settings are not checked until listen. NCCL would answer a failure here by taking its own sockets, with no word to
 * the user and no key.
 */
static int start(nccl_logger logger)
{
	int result = BRAID.start(logger);
	if (result == SUCCESS)
		answer_to_default_name();
	return result;
}

static int net_init10(nccl_logger logger, void *profiler UNUSED)
{
	return start(logger);
}

/* A context is only an address that no other communicator has. */
static int collnet_init(void **context, uint64_t comm_id UNUSED, nccl_logger logger)
{
	int result = start(logger);
	if (result != SUCCESS)
		return result;
	*context = malloc(1);
	return *context ? SUCCESS : SYSTEM_ERROR;
}

/* The config has only a traffic class for RoCE, in which Braid's packets must not be. */
static int net_init(void **context, uint64_t comm_id, void *config UNUSED, nccl_logger logger, void *profiler UNUSED)
{
	return collnet_init(context, comm_id, logger);
}

static int finalize(void *context)
{
	int result = BRAID.finalize((uintptr_t)context);
	free(context);
	return result;
}

/* Version 10 has no contexts, but each communicator listens and connects on a thread of its own. */
static void *context_of_thread(void)
{
	return (void *)pthread_self();
}

static int devices(int *count)
{
	*count = 1;
	return SUCCESS;
}

/*
 * With one receive to a request NCCL neither groups receives nor shares a connection among ranks, so tags mean nothing.
 * It takes a net device and a CollNet device for the same one by their name.
 */
#define DEVICE                                                                                                \
	.name = "braid0", .memory_kinds = HOST_MEMORY, .speed = BRAID.speed(), .max_comms = 65536, .max_receives = 1, \
	.member_count = 1, .max_message_bytes = 1 << 30, .max_collective_bytes = 1 << 29

static int check_device(int device)
{
	return device == 0 ? SUCCESS : refuse("there is only device 0");
}

static int describe10(int device, void *out)
{
	*(properties10 *)out = (properties10){DEVICE};
	return check_device(device);
}

static int describe11(int device, void *out)
{
	*(properties11 *)out = (properties11){DEVICE, .max_multi_request = 1};
	return check_device(device);
}

static int describe12(int device, void *out)
{
	*(properties12 *)out = (properties12){DEVICE, .max_multi_request = 1, .rail = -1, .plane = -1};
	return check_device(device);
}

static int listen_at(void *context, int device UNUSED, void *handle, void **listener)
{
	CALL(listener, listen, (uintptr_t)context, handle);
}

static int listen10(int device, void *handle, void **listener)
{
	return listen_at(context_of_thread(), device, handle, listener);
}

static int connect_to(void *context, int device UNUSED, void *handle, void **comm, void **offload UNUSED)
{
	CALL(comm, connect, (uintptr_t)context, handle);
}

static int connect10(int device, void *config UNUSED, void *handle, void **comm, void **offload)
{
	return connect_to(context_of_thread(), device, handle, comm, offload);
}

static int accept_from(void *listener, void **comm, void **offload UNUSED)
{
	CALL(comm, accept, (nccl_id)listener);
}

static int assemble(void **handles, int size, int rank, void *listener, void **comm)
{
	CALL(comm, assemble, (nccl_id)listener, handles, size, rank);
}

static int close_listener(void *listener)
{
	return listener ? BRAID.close_listener((nccl_id)listener) : SUCCESS;
}

static int close_comm(void *comm)
{
	return comm ? BRAID.close((nccl_id)comm) : SUCCESS;
}

/* Braid needs no registration, but NCCL frees a region once it is deregistered, and that it must hear of. */
static int register_memory(void *comm UNUSED, void *data, size_t size, int kind, void **region)
{
	if (kind != HOST_MEMORY)
		return refuse("only host memory can be registered");
	nccl_piece *piece = malloc(sizeof *piece);
	if (!piece)
		return SYSTEM_ERROR;
	*piece = (nccl_piece){.address = data, .size = size};
	*region = piece;
	return SUCCESS;
}

static int deregister_memory(void *comm, void *region)
{
	nccl_piece *piece = region;
	int result = piece ? BRAID.release((nccl_id)comm, piece->address, piece->size) : SUCCESS;
	free(piece);
	return result;
}

static int send_message(void *comm, void *data, size_t size, int tag UNUSED, void *region UNUSED, void *profile UNUSED,
			void **request)
{
	CALL(request, send, (nccl_id)comm, data, size);
}

static int receive_message(void *comm, int n, void **data, size_t *sizes, int *tags UNUSED, void **regions UNUSED,
			   void **profiles UNUSED, void **request)
{
	if (n != 1)
		return refuse("a request has one receive, as the device's properties say");
	CALL(request, receive, (nccl_id)comm, data[0], sizes[0]);
}

static int supports(int type, int op, int *supported)
{
	*supported = BRAID.supports(type, op);
	return SUCCESS;
}

static int allreduce(void *comm, void *src, void *dst, size_t count, int type, int op, void *src_region UNUSED,
		     void *dst_region UNUSED, void **request)
{
	CALL(request, allreduce, (nccl_id)comm, src, dst, count, type, op);
}

static int allgather(void *comm, void *src, int n, nccl_piece *dst, size_t per_rank, size_t offset, size_t bytes,
		     void *region UNUSED, void **request)
{
	nccl_window window = {dst, n, per_rank, offset, bytes};
	CALL(request, allgather, (nccl_id)comm, src, &window);
}

static int reduce_scatter(void *comm, int n, nccl_piece *src, void *dst, size_t per_rank, size_t offset, size_t bytes,
			  int type, int op, void *region UNUSED, void **request)
{
	nccl_window window = {src, n, per_rank, offset, bytes};
	CALL(request, reduce_scatter, (nccl_id)comm, &window, dst, type, op);
}

/* Host memory needs no flush. */
static int flush_collective(void *comm UNUSED, void *data UNUSED, int size UNUSED, void *region UNUSED, void **request)
{
	*request = NULL;
	return SUCCESS;
}

static int flush_messages(void *comm UNUSED, int n UNUSED, void **data UNUSED, int *sizes UNUSED, void **regions UNUSED,
			  void **request)
{
	*request = NULL;
	return SUCCESS;
}

static int test(void *request, int *done, int *size)
{
	*done = 0;
	return BRAID.test((nccl_id)request, done, size);
}

#define COMMON                                                                                                    \
	.name = NAME, .devices = devices, .register_memory = register_memory, .deregister_memory = deregister_memory, \
	.test = test, .close_listener = close_listener
#define NET                                                                                                     \
	COMMON, .accept = accept_from, .send = send_message, .receive = receive_message, .flush = flush_messages, \
		.close_send = close_comm, .close_receive = close_comm
#define COLLNET                                                                                       \
	COMMON, .connect = assemble, .supports = supports, .allreduce = allreduce, .allgather = allgather, \
		.reduce_scatter = reduce_scatter, .flush = flush_collective, .close = close_comm
#define WITH_CONTEXT .listen = listen_at, .finalize = finalize

/* They are writable, as NCCL declares them. */
EXPORTED net10 ncclNetPlugin_v10 = {NET, .init = net_init10, .properties = describe10, .listen = listen10, .connect = connect10};
EXPORTED net11 ncclNetPlugin_v11 = {NET, WITH_CONTEXT, .init = net_init, .properties = describe11, .connect = connect_to};
EXPORTED net11 ncclNetPlugin_v12 = {NET, WITH_CONTEXT, .init = net_init, .properties = describe12, .connect = connect_to};

EXPORTED collnet10 ncclCollNetPlugin_v10 = {COLLNET, .init = start, .properties = describe10, .listen = listen10};
EXPORTED collnet11 ncclCollNetPlugin_v11 = {COLLNET, WITH_CONTEXT, .init = collnet_init, .properties = describe11};
EXPORTED collnet11 ncclCollNetPlugin_v12 = {COLLNET, WITH_CONTEXT, .init = collnet_init, .properties = describe12};

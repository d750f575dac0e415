/* Loading, and the adapters that make an older table look like the newest. */
#include "host.h"

#include <dlfcn.h>
#include <stdarg.h>

ncclNet_v12_t net;
ncclCollNet_v12_t collnet;

static void *library;
static ncclNet_v10_t *net10;
static ncclCollNet_v10_t *collnet10;
static int net10_users, collnet10_users; /* guarded, as init and finalize are */

void logger(ncclDebugLogLevel level, unsigned long flags, const char *file, int line, const char *format, ...)
{
	char text[1024];
	va_list args;
	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);
	(void)line;
	EXPECT(file != NULL && flags != 0 && (level == NCCL_LOG_WARN || level == NCCL_LOG_INFO));
	if (level == NCCL_LOG_WARN || getenv("NCCL_DEBUG"))
		fprintf(stderr, "NCCL %s %s\n", level == NCCL_LOG_WARN ? "WARN" : "INFO", text);
}

void *symbol(const char *format, int number)
{
	char name[64];
	snprintf(name, sizeof name, format, number);
	void *found = dlsym(library, name);
	EXPECT(found != NULL);
	return found;
}

static ncclResult_t net10_init(void **context, uint64_t id, ncclNetCommConfig_v12_t *config, ncclDebugLogger_t log, void *profiler)
{
	(void)id, (void)config, (void)profiler;
	*context = NULL;
	return net10_users++ ? ncclSuccess : net10->init(log, NULL);
}

static ncclResult_t collnet10_init(void **context, uint64_t id, ncclDebugLogger_t log)
{
	(void)id;
	*context = NULL;
	return collnet10_users++ ? ncclSuccess : collnet10->init(log);
}

static ncclResult_t net10_finalize(void *context)
{
	(void)context;
	net10_users--;
	return ncclSuccess;
}

static ncclResult_t collnet10_finalize(void *context)
{
	(void)context;
	collnet10_users--;
	return ncclSuccess;
}

static ncclResult_t net10_listen(void *context, int device, void *handle, void **listener)
{
	(void)context;
	return net10->listen(device, handle, listener);
}

static ncclResult_t collnet10_listen(void *context, int device, void *handle, void **listener)
{
	(void)context;
	return collnet10->listen(device, handle, listener);
}

static ncclResult_t net10_connect(void *context, int device, void *handle, void **comm, ncclNetDeviceHandle_v12_t **offload)
{
	(void)context;
	ncclNetCommConfig_v10_t config = {-1};
	return net10->connect(device, &config, handle, comm, offload);
}

/* TAKE copies a member that is alike in all versions, but for the names of its types. */
#define TAKE(to, from, member) EXPECT((to.member = (__typeof__(to.member))from->member) != NULL)

#define TAKE_TABLES(n, c)                                                                                         \
	TAKE(net, n, name), TAKE(net, n, accept), TAKE(net, n, regMr), TAKE(net, n, deregMr), TAKE(net, n, isend);   \
	TAKE(net, n, irecv), TAKE(net, n, iflush), TAKE(net, n, test), TAKE(net, n, closeSend);                      \
	TAKE(net, n, closeRecv), TAKE(net, n, closeListen);                                                          \
	TAKE(collnet, c, name), TAKE(collnet, c, connect), TAKE(collnet, c, reduceSupport), TAKE(collnet, c, regMr); \
	TAKE(collnet, c, deregMr), TAKE(collnet, c, iallreduce), TAKE(collnet, c, iallgather);                       \
	TAKE(collnet, c, ireducescatter), TAKE(collnet, c, iflush), TAKE(collnet, c, test);                          \
	TAKE(collnet, c, closeColl), TAKE(collnet, c, closeListen);                                                  \
	EXPECT(!n->regMrDmaBuf && !n->getDeviceMr && !n->irecvConsumed && !n->makeVDevice && !c->regMrDmaBuf && !c->makeVDevice)

#define TAKE_CONTEXTS(n, c)                                                                      \
	TAKE(net, n, init), TAKE(net, n, listen), TAKE(net, n, connect), TAKE(net, n, finalize); \
	TAKE(collnet, c, init), TAKE(collnet, c, listen), TAKE(collnet, c, finalize);            \
	EXPECT(!n->setNetAttr)

/* CHECK_DEVICE holds properties to what NCCL demands of them, and to their own version's length. */
#define CHECK_DEVICE(table, type, more)                                                                  \
	do {                                                                                             \
		struct { type p; unsigned char beyond[64]; } room;                                       \
		memset(&room, 0xaa, sizeof room);                                                        \
		type *p = &room.p;                                                                       \
		int devices = 0;                                                                         \
		MUST(table->devices(&devices));                                                          \
		MUST(table->getProperties(0, p));                                                        \
		EXPECT(devices == 1 && strcmp(p->name, "braid0") == 0 && p->pciPath == NULL);            \
		EXPECT(p->ptrSupport == NCCL_PTR_HOST && !p->forceFlush && !p->netDeviceType);           \
		EXPECT(p->speed >= 10000 && p->latency == 0 && p->maxComms >= 64 && p->maxRecvs == 1);   \
		EXPECT(p->vProps.ndevs == 1 && p->vProps.devs[0] == 0 && (more));                        \
		EXPECT(p->maxP2pBytes >= 1 << 20 && p->maxP2pBytes <= 1ULL << 40);                       \
		EXPECT(p->maxCollBytes >= 1 << 20 && p->maxCollBytes <= 1ULL << 40);                     \
		for (size_t i = 0; i < sizeof room.beyond; i++)                                          \
			EXPECT(room.beyond[i] == 0xaa);                                                  \
	} while (0)

#define CHECK_DEVICES(n, c, type, more) \
	struct communicator first;      \
	init(&first, 0);                \
	CHECK_DEVICE(n, type, more);    \
	CHECK_DEVICE(c, type, more);    \
	finalize(&first)

static void take10(void)
{
	net10 = symbol("ncclNetPlugin_v%d", 10);
	collnet10 = symbol("ncclCollNetPlugin_v%d", 10);
	TAKE_TABLES(net10, collnet10);
	net.init = (__typeof__(net.init))net10_init;
	net.listen = net10_listen;
	net.connect = net10_connect;
	net.finalize = net10_finalize;
	collnet.init = collnet10_init;
	collnet.listen = collnet10_listen;
	collnet.finalize = collnet10_finalize;
	CHECK_DEVICES(net10, collnet10, ncclNetProperties_v10_t, 1);
}

static void take11(void)
{
	ncclNet_v11_t *n = symbol("ncclNetPlugin_v%d", 11);
	ncclCollNet_v11_t *c = symbol("ncclCollNetPlugin_v%d", 11);
	TAKE_TABLES(n, c);
	TAKE_CONTEXTS(n, c);
	CHECK_DEVICES(n, c, ncclNetProperties_v11_t, p->maxMultiRequestSize == 1);
}

static void take12(void)
{
	ncclNet_v12_t *n = symbol("ncclNetPlugin_v%d", 12);
	ncclCollNet_v12_t *c = symbol("ncclCollNetPlugin_v%d", 12);
	TAKE_TABLES(n, c);
	TAKE_CONTEXTS(n, c);
	CHECK_DEVICES(n, c, ncclNetProperties_v12_t, p->maxMultiRequestSize == 1 && p->railId == -1 && p->planeId == -1);
}

void load(const char *path)
{
	int forgotten = library && version < 12; /* NCCL 2.27 and 2.28 lose the name when they unload a plugin */
	library = dlopen(forgotten ? "libnccl-net.so" : path, RTLD_NOW | RTLD_LOCAL);
	if (!library)
		fail(__FILE__, __LINE__, dlerror());
	EXPECT(version >= 10 && version <= 12);
	(version == 10 ? take10 : version == 11 ? take11 : take12)();
}

void unload(void)
{
	EXPECT(dlclose(library) == 0);
}

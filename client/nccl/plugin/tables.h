/*
 * The layout of what NCCL looks up in a plugin: net and CollNet tables 10 (NCCL 2.26), 11 (2.28) and 12 (2.30), and
 * tuners 4 to 6. NCCL's enums are ints here, and what Braid does not look into is void.
 */
#ifndef BRAID_NCCL_TABLES_H
#define BRAID_NCCL_TABLES_H

#include "../../c/nccl.h"

#define EXPORTED __attribute__((visibility("default")))
#define UNUSED __attribute__((unused))

enum { SUCCESS = 0, SYSTEM_ERROR = 2, INVALID_ARGUMENT = 4 };
enum { HOST_MEMORY = 1 };

#define PROPERTIES(most_members)                             \
	const char *name, *pci_path;                         \
	uint64_t guid;                                       \
	int memory_kinds, global_regions, force_flush;       \
	int speed, port;                                     \
	float latency;                                       \
	int max_comms, max_receives;                         \
	int offload, offload_version;                        \
	int member_count, members[most_members];             \
	size_t max_message_bytes, max_collective_bytes

typedef struct {
	PROPERTIES(4);
} properties10;

typedef struct {
	PROPERTIES(4);
	int max_multi_request;
} properties11;

typedef struct {
	PROPERTIES(8);
	int max_multi_request;
	int16_t rail, plane;
} properties12;

#define MEMORY_CALLS                                                                    \
	int (*register_memory)(void *comm, void *data, size_t size, int kind, void **region); \
	void *register_dma_buf;                                                         \
	int (*deregister_memory)(void *comm, void *region)

#define NET_CALLS                                                                                                     \
	int (*accept)(void *listener, void **comm, void **offload);                                                   \
	MEMORY_CALLS;                                                                                                 \
	int (*send)(void *comm, void *data, size_t size, int tag, void *region, void *profile, void **request);       \
	int (*receive)(void *comm, int n, void **data, size_t *sizes, int *tags, void **regions, void **profiles,     \
		       void **request);                                                                               \
	int (*flush)(void *comm, int n, void **data, int *sizes, void **regions, void **request);                     \
	int (*test)(void *request, int *done, int *sizes);                                                            \
	int (*close_send)(void *comm);                                                                                \
	int (*close_receive)(void *comm);                                                                             \
	int (*close_listener)(void *listener);                                                                        \
	void *get_device_region, *receive_consumed, *make_virtual_device

#define COLLNET_CALLS                                                                                                 \
	int (*connect)(void **handles, int size, int rank, void *listener, void **comm);                              \
	int (*supports)(int type, int op, int *supported);                                                            \
	MEMORY_CALLS;                                                                                                 \
	int (*allreduce)(void *comm, void *src, void *dst, size_t count, int type, int op, void *src_region,          \
			 void *dst_region, void **request);                                                           \
	int (*allgather)(void *comm, void *src, int n, nccl_piece *dst, size_t per_rank, size_t offset, size_t bytes, \
			 void *region, void **request);                                                               \
	int (*reduce_scatter)(void *comm, int n, nccl_piece *src, void *dst, size_t per_rank, size_t offset,          \
			      size_t bytes, int type, int op, void *region, void **request);                          \
	int (*flush)(void *comm, void *data, int size, void *region, void **request);                                 \
	int (*test)(void *request, int *done, int *size);                                                             \
	int (*close)(void *comm);                                                                                     \
	int (*close_listener)(void *listener);                                                                        \
	void *make_virtual_device

typedef struct {
	const char *name;
	int (*init)(nccl_logger logger, void *profiler);
	int (*devices)(int *count);
	int (*properties)(int device, void *out);
	int (*listen)(int device, void *handle, void **listener);
	int (*connect)(int device, void *config, void *handle, void **comm, void **offload);
	NET_CALLS;
} net10;

/* Version 12 differs only in its properties. */
typedef struct {
	const char *name;
	int (*init)(void **context, uint64_t comm_id, void *config, nccl_logger logger, void *profiler);
	int (*devices)(int *count);
	int (*properties)(int device, void *out);
	int (*listen)(void *context, int device, void *handle, void **listener);
	int (*connect)(void *context, int device, void *handle, void **comm, void **offload);
	NET_CALLS;
	int (*finalize)(void *context);
	void *set_attributes;
} net11;

typedef struct {
	const char *name;
	int (*init)(nccl_logger logger);
	int (*devices)(int *count);
	int (*properties)(int device, void *out);
	int (*listen)(int device, void *handle, void **listener);
	COLLNET_CALLS;
} collnet10;

/* Version 12 differs only in its properties. */
typedef struct {
	const char *name;
	int (*init)(void **context, uint64_t comm_id, nccl_logger logger);
	int (*devices)(int *count);
	int (*properties)(int device, void *out);
	int (*listen)(void *context, int device, void *handle, void **listener);
	COLLNET_CALLS;
	int (*finalize)(void *context);
} collnet11;

#define TUNER_CALLS                                                                                             \
	int (*adjust)(void *context, int collective, size_t bytes, int in_group, float **costs, int algorithms, \
		      int protocols, int registered, int *channels);                                            \
	int (*finalize)(void *context)

typedef struct {
	const char *name;
	int (*init)(size_t ranks, size_t nodes, nccl_logger logger, void **context);
	TUNER_CALLS;
} tuner4;

typedef struct {
	const char *name;
	int (*init)(void **context, uint64_t comm_id, size_t ranks, size_t nodes, nccl_logger logger, void *domains,
		    void *constants);
	TUNER_CALLS;
} tuner5;

typedef struct {
	tuner5 older;
	void *chunk_size;
} tuner6;

#endif

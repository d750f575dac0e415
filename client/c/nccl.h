/*
 * What libnccl-net-braid.so calls in libbraid. It is no part of the ABI: the two are of one release, and the number in
 * the table's name changes with its layout.
 */
#ifndef BRAID_NCCL_H
#define BRAID_NCCL_H

#include <stddef.h>
#include <stdint.h>

typedef void (*nccl_logger)(int level, unsigned long flags, const char *file, int line, const char *format, ...);

/* A listener, a connection, a collective communicator or a request. Zero is none, or not yet. */
typedef uintptr_t nccl_id;

/* An ncclNetSGE_t. */
typedef struct {
	void *region, *address;
	size_t size;
} nccl_piece;

typedef struct {
	nccl_piece *pieces;
	int count; /* of pieces */
	size_t per_rank, offset, bytes;
} nccl_window;

/* Those that can fail return an ncclResult_t, and have logged the reason. An owner stands for one of NCCL's communicators. */
typedef struct {
	int (*start)(nccl_logger logger);
	int (*finalize)(uintptr_t owner);
	int (*speed)(void);
	int (*has_switch)(void);
	int (*supports)(int type, int op);

	int (*listen)(uintptr_t owner, void *handle, nccl_id *listener);
	int (*connect)(uintptr_t owner, void *handle, nccl_id *comm);
	int (*accept)(nccl_id listener, nccl_id *comm);
	int (*assemble)(nccl_id listener, void **handles, int size, int rank, nccl_id *comm);
	int (*close_listener)(nccl_id listener);
	int (*close)(nccl_id comm);
	int (*release)(nccl_id comm, void *region, size_t size);

	int (*send)(nccl_id comm, void *data, size_t size, nccl_id *request);
	int (*receive)(nccl_id comm, void *data, size_t size, nccl_id *request);
	int (*allreduce)(nccl_id comm, void *src, void *dst, size_t count, int type, int op, nccl_id *request);
	int (*allgather)(nccl_id comm, void *src, nccl_window *dst, nccl_id *request);
	int (*reduce_scatter)(nccl_id comm, nccl_window *src, void *dst, int type, int op, nccl_id *request);
	int (*test)(nccl_id request, int *done, int *size);

	void (*log)(int warning, const char *line);
} nccl_calls;

__attribute__((visibility("default"))) extern const nccl_calls braid_nccl_calls_1;

__attribute__((visibility("hidden"))) void bridge_nccl_log(int warning, const char *line);

#endif

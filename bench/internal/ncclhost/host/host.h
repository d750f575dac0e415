/* A stand-in for NCCL with no GPU: it loads a plugin, and makes the calls of NCCL's proxy in their order. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "abi.h"

#define EXPECT(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define MUST(call) must(__FILE__, __LINE__, #call, call)
#define LENGTH(array) (sizeof(array) / sizeof *(array))

enum { MOST_RANKS = 64, STEPS = 8 /* NCCL's requests in flight on a channel */ };

/* main.c */
extern int version, rank, ranks;
extern const char *directory;

_Noreturn void fail(const char *file, int line, const char *what);
/* Unless the result is a success, exits with it. */
void must(const char *file, int line, const char *call, ncclResult_t result);
long long now(void);
void pause_for(long microseconds);
/* Stands for the proxy's yield. It sleeps, since here the ranks share their cores. */
void idle(void);
/* Memory that faults once it is given back. */
void *allocate(size_t size);
void give_back(void *memory, size_t size);

/* load.c: whichever version is loaded, these have the calls of the newest. */
extern ncclNet_v12_t net;
extern ncclCollNet_v12_t collnet;

void logger(ncclDebugLogLevel level, unsigned long flags, const char *file, int line, const char *format, ...);
void load(const char *path);
void *symbol(const char *format, int number);
void unload(void);

/* communicator.c */
struct communicator {
	int id, exchanges;
	void *net_context, *collnet_context;
};

void init(struct communicator *c, int id);
void finalize(struct communicator *c);
/* NCCL's bootstrap: an allgather of size bytes from each rank, through files. */
void exchange(struct communicator *c, const void *own, void *all, size_t size);
void barrier(struct communicator *c);

/* messages.c */
struct connection {
	int peer, channel, sends;
	void *comm, *region;
	unsigned char *buffer;
	size_t slot_size;
	int depth;
	long posted, done;
	void *requests[NCCL_NET_MAX_REQUESTS];
};

/* Both ends of a connection from every rank to every other, for each channel. */
struct mesh {
	struct connection *connections;
	int count;
};

/* A message's length, of at most its slot's. */
typedef size_t (*length_of)(const struct connection *c, long message);

void connect_mesh(struct communicator *c, struct mesh *m, int channels, int depth, size_t slot_size);
/* Moves one connection on towards so many messages in all, and checks those that arrive. */
ncclResult_t progress(struct connection *c, long messages, length_of length, int *moved);
/* Does so until all from the given channel on have got there. */
ncclResult_t transfer(struct mesh *m, int first_channel, long messages, length_of length);
/* Moves so many full messages on one connection, and returns the nanoseconds. The other goes the opposite way. */
long long timed_transfer(struct communicator *comm, struct connection *c, struct connection *back, long pieces);
void close_mesh(struct mesh *m);
size_t varied_length(const struct connection *c, long message);
size_t full_length(const struct connection *c, long message);

/* collectives.c */
struct collective {
	void *comm, *region;
	char *buffer; /* depth slots to send from, and as many to receive in */
	size_t slot_size;
	int depth;
};

ncclResult_t connect_collective(struct communicator *c, struct collective *k, int depth, size_t slot_size);
/* Pads the last piece with whatever is in its slot. */
ncclResult_t allreduce(struct collective *k, void *dst, const void *src, size_t bytes, ncclDataType_t type, ncclRedOp_t op);
void close_collective(struct collective *k);

/* reductions.c */
size_t width(ncclDataType_t type);
void check_reductions(struct collective *k);
void check_windows(struct collective *k);
void check_padding(struct collective *k, int coded);
ncclResult_t checked_sum(struct collective *k, size_t count, int round, long long *nanoseconds);

/* The scenes, each of which takes its own arguments. */
void scene_check(char **args);
void scene_abort(char **args);
void scene_late(char **args);
void scene_padding(char **args);
void scene_steps(char **args);
void scene_refusals(char **args);
void scene_tuner(char **args);
void scene_time_sums(char **args);
void scene_time_messages(char **args);

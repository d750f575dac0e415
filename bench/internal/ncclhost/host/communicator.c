#include "host.h"

#include <pthread.h>

/* NCCL holds one lock over every init and finalize. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void init(struct communicator *c, int id)
{
	ncclNetCommConfig_v12_t config = {-1};
	*c = (struct communicator){.id = id};
	pthread_mutex_lock(&lock);
	MUST(net.init(&c->net_context, (uint64_t)id, &config, logger, NULL));
	MUST(collnet.init(&c->collnet_context, (uint64_t)id, logger));
	pthread_mutex_unlock(&lock);
}

void finalize(struct communicator *c)
{
	pthread_mutex_lock(&lock);
	MUST(net.finalize(c->net_context));
	MUST(collnet.finalize(c->collnet_context));
	pthread_mutex_unlock(&lock);
}

static char *file_of(const struct communicator *c, int r, const char *suffix)
{
	char *path;
	EXPECT(asprintf(&path, "%s/%d-%d-%d%s", directory, c->id, c->exchanges, r, suffix) > 0);
	return path;
}

void exchange(struct communicator *c, const void *own, void *all, size_t size)
{
	char *draft = file_of(c, rank, ".draft"), *path = file_of(c, rank, "");
	FILE *file = fopen(draft, "wb");
	EXPECT(file && fwrite(own, size, 1, file) == 1 && fclose(file) == 0 && rename(draft, path) == 0);
	free(draft);
	free(path);
	for (int r = 0; r < ranks; r++) {
		path = file_of(c, r, "");
		while (!(file = fopen(path, "rb")))
			pause_for(1000);
		EXPECT(fread((char *)all + size * (size_t)r, size, 1, file) == 1 && fclose(file) == 0);
		free(path);
	}
	c->exchanges++;
}

void barrier(struct communicator *c)
{
	char all[MOST_RANKS];
	exchange(c, "", all, 1);
}

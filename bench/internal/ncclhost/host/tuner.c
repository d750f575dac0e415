/* The tuner's scene. */
#include "host.h"

typedef float table[NCCL_NUM_ALGORITHMS][NCCL_NUM_PROTOCOLS];

/* tune goes through the life of the tuner that NCCL has beside the version's net table. */
static void tune(size_t nodes, ncclFunc_t collective, size_t bytes, table costs)
{
	void *context;
	int channels = 0;
#define ASK(t) MUST(t->getCollInfo(context, collective, bytes, 1, (float **)costs, NCCL_NUM_ALGORITHMS, NCCL_NUM_PROTOCOLS, 0, &channels))
	if (version == 10) {
		ncclTuner_v4_t *t = symbol("ncclTunerPlugin_v%d", 4);
		MUST(t->init(8 * nodes, nodes, logger, &context));
		ASK(t);
		MUST(t->destroy(context));
	} else if (version == 11) {
		ncclTuner_v5_t *t = symbol("ncclTunerPlugin_v%d", 5);
		MUST(t->init(&context, 1, 8 * nodes, nodes, logger, NULL, NULL));
		ASK(t);
		MUST(t->finalize(context));
	} else {
		ncclTuner_v6_t *t = symbol("ncclTunerPlugin_v%d", 6);
		MUST(t->init(&context, 1, 8 * nodes, nodes, logger, NULL, NULL));
		ASK(t);
		EXPECT(t->getChunkSize == NULL);
		MUST(t->finalize(context));
	}
	EXPECT(channels == 0);
}

/* choice is the algorithm that NCCL would take, given its own estimates; -1 rules one out. */
static int choice(size_t nodes, ncclFunc_t collective, size_t bytes, float ring, float chain, float nvls)
{
	table costs, before;
	for (int a = 0; a < NCCL_NUM_ALGORITHMS; a++)
		for (int p = 0; p < NCCL_NUM_PROTOCOLS; p++)
			costs[a][p] = -1;
	costs[NCCL_ALGO_RING][NCCL_PROTO_SIMPLE] = ring;
	costs[NCCL_ALGO_TREE][NCCL_PROTO_LL] = ring < 0 ? -1 : 3 * ring;
	costs[NCCL_ALGO_COLLNET_CHAIN][NCCL_PROTO_SIMPLE] = chain;
	costs[NCCL_ALGO_NVLS][NCCL_PROTO_SIMPLE] = nvls;
	memcpy(before, costs, sizeof costs);
	tune(nodes, collective, bytes, costs);
	int best = -1;
	float least = 1e30f;
	for (int a = 0; a < NCCL_NUM_ALGORITHMS; a++) {
		for (int p = 0; p < NCCL_NUM_PROTOCOLS; p++) {
			EXPECT(before[a][p] < 0 ? costs[a][p] == -1 : costs[a][p] >= 0);
			if (costs[a][p] >= 0 && costs[a][p] < least) {
				least = costs[a][p];
				best = a;
			}
		}
	}
	return best;
}

/* The tuner only reads BRAID_SWITCH, and nothing is sent there. */
void scene_tuner(char **args)
{
	(void)args;
	enum { RING = NCCL_ALGO_RING, CHAIN = NCCL_ALGO_COLLNET_CHAIN, NVLS = NCCL_ALGO_NVLS, LARGE = 16 << 20 };
	setenv("BRAID_SWITCH", "leaf.invalid:7400", 1);
	EXPECT(choice(3, ncclFuncAllReduce, LARGE, 100, 5000, -1) == CHAIN);
	EXPECT(choice(1000, ncclFuncAllReduce, 128 << 10, 100, 300, 200) == NVLS);
	EXPECT(choice(8, ncclFuncAllReduce, LARGE, 100, -1, -1) == RING);
	EXPECT(choice(8, ncclFuncAllReduce, 8, 10, 30, -1) == RING);
	EXPECT(choice(8, ncclFuncAllReduce, 8, 30, 10, -1) == CHAIN);
	EXPECT(choice(2, ncclFuncAllReduce, LARGE, 100, 101, -1) == RING);
	EXPECT(choice(8, ncclFuncAllGather, LARGE, 100, -1, 10) == RING);
	EXPECT(choice(8, ncclFuncReduceScatter, LARGE, -1, -1, 10) == NVLS);
	EXPECT(choice(1, ncclFuncAllGather, LARGE, 100, -1, 10) == NVLS);
	setenv("BRAID_TRANSPORT", "direct", 1);
	EXPECT(choice(8, ncclFuncAllReduce, LARGE, 100, 10, -1) == RING);
	unsetenv("BRAID_TRANSPORT");
	unsetenv("BRAID_SWITCH");
	EXPECT(choice(8, ncclFuncAllReduce, LARGE, 100, 10, -1) == RING);
	EXPECT(choice(8, ncclFuncAllReduce, LARGE, -1, 10, -1) == CHAIN);
}

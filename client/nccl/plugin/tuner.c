/*
 * The tuner. NCCL estimates the time of each algorithm and protocol, and takes the least; it credits CollNet with half
 * of the link, and so seldom takes that.
 *
 * Ranks that chose differently would hang, so the choice depends on nothing that one of them has measured. Estimates
 * are only scaled: what NCCL has ruled out stays out, and what NCCL_ALGO has left alone stays in.
 */
#include <stdlib.h>

#include "tables.h"

enum { ALLREDUCE = 4 };
enum { COLLNET_DIRECT = 2, COLLNET_CHAIN = 3, NVLS = 4 };

/* With fewer nodes a ring sends no more than a switch is sent. */
enum { LEAST_NODES = 3 };

/* NCCL pads a small call by up to 32 KiB. From here on that is less than a ring of three sends in excess. */
enum { LEAST_BYTES = 128 << 10 };

struct tuning {
	size_t nodes;
	int has_switch;
};

static int init4(size_t ranks UNUSED, size_t nodes, nccl_logger logger, void **context)
{
	int result = braid_nccl_calls_1.start(logger);
	if (result != SUCCESS)
		return result;
	struct tuning *tuning = malloc(sizeof *tuning);
	if (!tuning)
		return SYSTEM_ERROR;
	*tuning = (struct tuning){nodes, braid_nccl_calls_1.has_switch()};
	*context = tuning;
	return SUCCESS;
}

static int init(void **context, uint64_t comm_id UNUSED, size_t ranks, size_t nodes, nccl_logger logger,
		void *domains UNUSED, void *constants UNUSED)
{
	return init4(ranks, nodes, logger, context);
}

static int finalize(void *context)
{
	free(context);
	return SUCCESS;
}

/* Between nodes NVLS goes through CollNet too. */
static int uses_collnet(int algorithm)
{
	return algorithm == COLLNET_DIRECT || algorithm == COLLNET_CHAIN || algorithm == NVLS;
}

/* rescale makes the best estimate with CollNet so many times the best without. A negative one is ruled out. */
static void rescale(float *costs, int algorithms, int protocols, float ratio)
{
	float best[2] = {-1, -1};
	for (int i = 0; i < algorithms * protocols; i++) {
		float *least = &best[uses_collnet(i / protocols)];
		if (costs[i] >= 0 && (*least < 0 || costs[i] < *least))
			*least = costs[i];
	}
	if (best[0] <= 0 || best[1] <= 0)
		return;
	for (int i = 0; i < algorithms * protocols; i++)
		if (costs[i] >= 0 && uses_collnet(i / protocols))
			costs[i] *= ratio * best[0] / best[1];
}

/* Whatever its type says, costs points to one array of floats, with a row for each algorithm. */
static int adjust(void *context, int collective, size_t bytes, int in_group UNUSED, float **costs, int algorithms,
		  int protocols, int registered UNUSED, int *channels UNUSED)
{
	const struct tuning *tuning = context;
	float nodes = (float)tuning->nodes;
	if (tuning->nodes < 2)
		return SUCCESS;
	if (collective != ALLREDUCE || !tuning->has_switch)
		rescale((float *)costs, algorithms, protocols, 2);
	else if (tuning->nodes >= LEAST_NODES && bytes >= LEAST_BYTES)
		rescale((float *)costs, algorithms, protocols, nodes / (2 * (nodes - 1)));
	return SUCCESS;
}

EXPORTED tuner4 ncclTunerPlugin_v4 = {"Braid", init4, adjust, finalize};
EXPORTED tuner5 ncclTunerPlugin_v5 = {"Braid", init, adjust, finalize};
EXPORTED tuner6 ncclTunerPlugin_v6 = {{"Braid", init, adjust, finalize}, NULL};

/* The entry points of the collectives whose parts differ in length. */
#include "entry.h"

static braid_status operate(braid_group group, braid_request *request, bridge_call call, bridge_parts parts)
{
	call.parts = &parts;
	return IN_GO(goOperate, group, &call, request);
}

braid_status braid_allgatherv(braid_group group, void *const *dst, const size_t *dst_counts, const void *src,
			      size_t count, braid_type type, braid_request *request)
{
	return operate(group, request,
		       (bridge_call){.kind = BRIDGE_ALLGATHER, .src = src, .count = count, .element = type},
		       (bridge_parts){.dst = dst, .dst_counts = dst_counts});
}

braid_status braid_gatherv(braid_group group, void *const *dst, const size_t *dst_counts, const void *src,
			   size_t count, braid_type type, int32_t root, braid_request *request)
{
	return operate(group, request,
		       (bridge_call){.kind = BRIDGE_GATHER, .src = src, .count = count, .element = type, .rank = root},
		       (bridge_parts){.dst = dst, .dst_counts = dst_counts});
}

braid_status braid_scatterv(braid_group group, void *dst, size_t count, const void *const *src,
			    const size_t *src_counts, braid_type type, int32_t root, braid_request *request)
{
	return operate(group, request,
		       (bridge_call){.kind = BRIDGE_SCATTER, .dst = dst, .count = count, .element = type, .rank = root},
		       (bridge_parts){.src = src, .src_counts = src_counts});
}

braid_status braid_alltoallv(braid_group group, void *const *dst, const size_t *dst_counts, const void *const *src,
			     const size_t *src_counts, braid_type type, braid_request *request)
{
	return operate(group, request, (bridge_call){.kind = BRIDGE_ALLTOALL, .element = type},
		       (bridge_parts){dst, dst_counts, src, src_counts});
}

braid_status braid_reduce_scatterv(braid_group group, void *dst, size_t count, const void *const *src,
				   const size_t *src_counts, braid_type type, braid_op op, braid_request *request)
{
	return operate(group, request,
		       (bridge_call){.kind = BRIDGE_REDUCE_SCATTER, .dst = dst, .count = count, .element = type, .op = op},
		       (bridge_parts){.src = src, .src_counts = src_counts});
}

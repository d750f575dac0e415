/* The entry points of operations, and of their requests and feedbacks. */
#include "entry.h"

static braid_status operate(braid_group group, braid_request *request, bridge_call call)
{
	return IN_GO(goOperate, group, &call, request);
}

braid_status braid_allreduce(braid_group group, void *dst, const void *src, size_t count, braid_type type,
			     braid_op op, braid_request *request)
{
	return operate(group, request, (bridge_call){.kind = BRIDGE_ALLREDUCE, .dst = dst, .src = src,
						     .count = count, .element = type, .op = op});
}

braid_status braid_reduce(braid_group group, void *dst, const void *src, size_t count, braid_type type,
			  braid_op op, int32_t root, braid_request *request)
{
	return operate(group, request, (bridge_call){.kind = BRIDGE_REDUCE, .dst = dst, .src = src,
						     .count = count, .element = type, .op = op, .rank = root});
}

braid_status braid_reduce_scatter(braid_group group, void *dst, const void *src, size_t count,
				  braid_type type, braid_op op, braid_request *request)
{
	return operate(group, request, (bridge_call){.kind = BRIDGE_REDUCE_SCATTER, .dst = dst, .src = src,
						     .count = count, .element = type, .op = op});
}

braid_status braid_allreduce_feedback(braid_group group, void *dst, const void *src, size_t count, braid_type type,
				      braid_op op, braid_feedback feedback, braid_request *request)
{
	return operate(group, request, (bridge_call){.kind = BRIDGE_ALLREDUCE, .dst = dst, .src = src,
						     .count = count, .element = type, .op = op, .feedback = feedback});
}

braid_status braid_reduce_feedback(braid_group group, void *dst, const void *src, size_t count, braid_type type,
				   braid_op op, int32_t root, braid_feedback feedback, braid_request *request)
{
	return operate(group, request, (bridge_call){.kind = BRIDGE_REDUCE, .dst = dst, .src = src,
						     .count = count, .element = type, .op = op, .rank = root, .feedback = feedback});
}

braid_status braid_reduce_scatter_feedback(braid_group group, void *dst, const void *src, size_t count,
					   braid_type type, braid_op op, braid_feedback feedback,
					   braid_request *request)
{
	return operate(group, request, (bridge_call){.kind = BRIDGE_REDUCE_SCATTER, .dst = dst, .src = src,
						     .count = count, .element = type, .op = op, .feedback = feedback});
}

braid_status braid_feedback_create(size_t count, braid_feedback *feedback)
{
	return IN_GO(goFeedbackCreate, count, feedback);
}

braid_status braid_feedback_save(braid_feedback feedback, float *values, size_t count)
{
	return IN_GO(goFeedbackCopy, feedback, values, count, 0);
}

braid_status braid_feedback_load(braid_feedback feedback, const float *values, size_t count)
{
	return IN_GO(goFeedbackCopy, feedback, (float *)values, count, 1);
}

braid_status braid_feedback_destroy(braid_feedback feedback)
{
	return IN_GO(goFeedbackDestroy, feedback);
}

braid_status braid_broadcast(braid_group group, void *buffer, size_t count, braid_type type, int32_t root,
			     braid_request *request)
{
	return operate(group, request, (bridge_call){.kind = BRIDGE_BROADCAST, .dst = buffer, .count = count,
						     .element = type, .rank = root});
}

braid_status braid_allgather(braid_group group, void *dst, const void *src, size_t count, braid_type type,
			     braid_request *request)
{
	return operate(group, request, (bridge_call){.kind = BRIDGE_ALLGATHER, .dst = dst, .src = src,
						     .count = count, .element = type});
}

braid_status braid_gather(braid_group group, void *dst, const void *src, size_t count, braid_type type,
			  int32_t root, braid_request *request)
{
	return operate(group, request, (bridge_call){.kind = BRIDGE_GATHER, .dst = dst, .src = src,
						     .count = count, .element = type, .rank = root});
}

braid_status braid_scatter(braid_group group, void *dst, const void *src, size_t count, braid_type type,
			   int32_t root, braid_request *request)
{
	return operate(group, request, (bridge_call){.kind = BRIDGE_SCATTER, .dst = dst, .src = src,
						     .count = count, .element = type, .rank = root});
}

braid_status braid_alltoall(braid_group group, void *dst, const void *src, size_t count, braid_type type,
			    braid_request *request)
{
	return operate(group, request, (bridge_call){.kind = BRIDGE_ALLTOALL, .dst = dst, .src = src,
						     .count = count, .element = type});
}

braid_status braid_barrier(braid_group group, braid_request *request)
{
	return operate(group, request, (bridge_call){.kind = BRIDGE_BARRIER, .element = BRAID_UINT8});
}

braid_status braid_send(braid_group group, const void *src, size_t count, braid_type type, int32_t to,
			braid_request *request)
{
	return operate(group, request, (bridge_call){.kind = BRIDGE_SEND, .src = src, .count = count,
						     .element = type, .rank = to});
}

braid_status braid_recv(braid_group group, void *dst, size_t count, braid_type type, int32_t from,
			braid_request *request)
{
	return operate(group, request, (bridge_call){.kind = BRIDGE_RECV, .dst = dst, .count = count,
						     .element = type, .rank = from});
}

braid_status braid_wait(braid_request request, int64_t timeout_ms)
{
	return IN_GO(goWait, request, timeout_ms);
}

braid_status braid_release(braid_request request)
{
	return IN_GO(goRelease, request);
}

braid_status braid_convert(void *dst, braid_type dst_type, const void *src, braid_type src_type, size_t count)
{
	return IN_GO(goConvert, dst, dst_type, (void *)src, src_type, count);
}

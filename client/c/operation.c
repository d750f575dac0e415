/* The entry points of operations, and of their requests and feedbacks. */
#include "entry.h"

static braid_status operate(braid_group group, braid_request *request, bridge_call call)
{
	return IN_GO(goOperate, group, &call, request);
}

braid_status braid_allreduce(braid_group group, void *dst, const void *src, size_t count, braid_type type,
			     braid_op op, braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_ALLREDUCE, dst, src, count, type, op, 0, 0});
}

braid_status braid_reduce(braid_group group, void *dst, const void *src, size_t count, braid_type type,
			  braid_op op, int32_t root, braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_REDUCE, dst, src, count, type, op, root, 0});
}

braid_status braid_reduce_scatter(braid_group group, void *dst, const void *src, size_t count,
				  braid_type type, braid_op op, braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_REDUCE_SCATTER, dst, src, count, type, op, 0, 0});
}

braid_status braid_allreduce_feedback(braid_group group, void *dst, const void *src, size_t count, braid_type type,
				      braid_op op, braid_feedback feedback, braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_ALLREDUCE, dst, src, count, type, op, 0, feedback});
}

braid_status braid_reduce_feedback(braid_group group, void *dst, const void *src, size_t count, braid_type type,
				   braid_op op, int32_t root, braid_feedback feedback, braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_REDUCE, dst, src, count, type, op, root, feedback});
}

braid_status braid_reduce_scatter_feedback(braid_group group, void *dst, const void *src, size_t count,
					   braid_type type, braid_op op, braid_feedback feedback,
					   braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_REDUCE_SCATTER, dst, src, count, type, op, 0, feedback});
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
	return operate(group, request, (bridge_call){BRIDGE_BROADCAST, buffer, NULL, count, type, 0, root, 0});
}

braid_status braid_allgather(braid_group group, void *dst, const void *src, size_t count, braid_type type,
			     braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_ALLGATHER, dst, src, count, type, 0, 0, 0});
}

braid_status braid_gather(braid_group group, void *dst, const void *src, size_t count, braid_type type,
			  int32_t root, braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_GATHER, dst, src, count, type, 0, root, 0});
}

braid_status braid_scatter(braid_group group, void *dst, const void *src, size_t count, braid_type type,
			   int32_t root, braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_SCATTER, dst, src, count, type, 0, root, 0});
}

braid_status braid_alltoall(braid_group group, void *dst, const void *src, size_t count, braid_type type,
			    braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_ALLTOALL, dst, src, count, type, 0, 0, 0});
}

braid_status braid_barrier(braid_group group, braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_BARRIER, NULL, NULL, 0, BRAID_UINT8, 0, 0, 0});
}

braid_status braid_send(braid_group group, const void *src, size_t count, braid_type type, int32_t to,
			braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_SEND, NULL, src, count, type, 0, to, 0});
}

braid_status braid_recv(braid_group group, void *dst, size_t count, braid_type type, int32_t from,
			braid_request *request)
{
	return operate(group, request, (bridge_call){BRIDGE_RECV, dst, NULL, count, type, 0, from, 0});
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

/* The entry points of messages with tags. */
#include "entry.h"

static braid_status operate(braid_group group, braid_request *request, bridge_call call)
{
	return IN_GO(goOperate, group, &call, request);
}

braid_status braid_send_tagged(braid_group group, const void *src, size_t count, braid_type type, int32_t to,
			       int32_t tag, braid_request *request)
{
	return operate(group, request, (bridge_call){.kind = BRIDGE_SEND_TAGGED, .src = src, .count = count,
						     .element = type, .rank = to, .tag = tag});
}

braid_status braid_recv_tagged(braid_group group, void *dst, size_t count, braid_type type, int32_t from,
			       int32_t tag, braid_envelope *envelope, braid_request *request)
{
	return operate(group, request, (bridge_call){.kind = BRIDGE_RECV_TAGGED, .dst = dst, .count = count,
						     .element = type, .rank = from, .tag = tag, .envelope = envelope});
}

braid_status braid_recv_up_to(braid_group group, void *dst, size_t count, braid_type type, int32_t from,
			      int32_t tag, braid_envelope *envelope, braid_request *request)
{
	return operate(group, request, (bridge_call){.kind = BRIDGE_RECV_UP_TO, .dst = dst, .count = count,
						     .element = type, .rank = from, .tag = tag, .envelope = envelope});
}

braid_status braid_probe(braid_group group, int32_t from, int32_t tag, braid_envelope *envelope,
			 braid_request *request)
{
	return operate(group, request, (bridge_call){.kind = BRIDGE_PROBE, .element = BRAID_UINT8, .rank = from,
						     .tag = tag, .envelope = envelope});
}

braid_status braid_request_envelope(braid_request request, braid_envelope *envelope)
{
	return IN_GO(goEnvelope, request, envelope);
}

braid_status braid_withdraw(braid_request request)
{
	return IN_GO(goWithdraw, request);
}

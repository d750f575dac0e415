/* The table for NCCL's plugin, and the way from Go to NCCL's log. */
#include "nccl.h"
#include "entry.h"

enum { LOG_WARN = 2, LOG_INFO = 3 };
enum { LOG_INIT = 0x1, LOG_NET = 0x10 };
enum { INVALID_USAGE = 5 };

extern char **environ;

static _Atomic nccl_logger logger;

void bridge_nccl_log(int warning, const char *line)
{
	nccl_logger log = logger;
	if (log)
		log(warning ? LOG_WARN : LOG_INFO, warning ? ~0UL : LOG_INIT | LOG_NET, "braid", 0, "NET/Braid : %s", line);
}

/* NCCL makes no other call unless this one succeeds, and none in a fork of the process that made it. */
static int start(nccl_logger log)
{
	logger = log;
	if (!bridge_forked())
		return goNcclStart(environ);
	bridge_nccl_log(1, "a forked process cannot use the libbraid that its parent loaded");
	return INVALID_USAGE;
}

const nccl_calls braid_nccl_calls_1 = {
	.start = start,
	.finalize = goNcclFinalize,
	.speed = goNcclSpeed,
	.has_switch = goNcclHasSwitch,
	.supports = goNcclSupports,
	.listen = goNcclListen,
	.connect = goNcclConnect,
	.accept = goNcclAccept,
	.assemble = goNcclAssemble,
	.close_listener = goNcclCloseListener,
	.close = goNcclClose,
	.release = goNcclRelease,
	.send = goNcclSend,
	.receive = goNcclReceive,
	.allreduce = goNcclAllReduce,
	.allgather = goNcclAllGather,
	.reduce_scatter = goNcclReduceScatter,
	.test = goNcclTest,
	.log = bridge_nccl_log,
};

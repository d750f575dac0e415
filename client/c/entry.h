/* What the files of entry points share. None of it is part of the ABI. */
#ifndef BRAID_ENTRY_H
#define BRAID_ENTRY_H

#include <stdlib.h>

#include "bridge.h"

#pragma GCC visibility push(hidden)
#include "_cgo_export.h"

bridge_failure *bridge_last_failure(void);
braid_status bridge_refuse(braid_status status, const char *message);
int bridge_forked(void);
#pragma GCC visibility pop

/* A fork has none of the Go runtime's threads, so any call into Go could hang there. */
#define IN_GO(function, ...)                                                                                    \
	(!bridge_forked() ? function(bridge_last_failure(), __VA_ARGS__) :                                       \
			    bridge_refuse(BRAID_FORKED, "a forked process cannot use the library that its parent " \
							"loaded: fork before loading it, or start a new program"))

#endif

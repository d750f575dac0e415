#include "entry.h"

braid_status braid_spin(braid_request request, int64_t limit_ms)
{
	return IN_GO(goSpin, request, limit_ms);
}

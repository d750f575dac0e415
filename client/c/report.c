/* The entry points by which a group tells about itself. */
#include "entry.h"

braid_status braid_stats(braid_group group, char *json, size_t capacity, size_t *length)
{
	return IN_GO(goStats, group, json, capacity, length);
}

braid_status braid_diagnosis(braid_group group, char *json, size_t capacity, size_t *length)
{
	return IN_GO(goDiagnosis, group, json, capacity, length);
}

braid_status braid_record(braid_group group, char *json, size_t capacity, size_t *length)
{
	return IN_GO(goRecord, group, json, capacity, length);
}

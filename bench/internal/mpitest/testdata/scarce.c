/* Preloaded after libbraid-mpi.so, this refuses that library all but small amounts of memory. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

void *__libc_malloc(size_t size);

void *malloc(size_t size)
{
	Dl_info caller;
	if (size >= 64 << 10 && dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "libbraid-mpi"))
		return NULL;
	return __libc_malloc(size);
}

#include "library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

struct library library;

void put_aside(struct aside *aside)
{
	static const int needed_by_go[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGURG};
	sigset_t blocked;
	sigfillset(&blocked);
	for (size_t i = 0; i < sizeof needed_by_go / sizeof *needed_by_go; i++)
		sigdelset(&blocked, needed_by_go[i]);
	pthread_sigmask(SIG_BLOCK, &blocked, &aside->signals);
	fegetenv(&aside->floats);
	fesetenv(FE_DFL_ENV);
}

void put_back(const struct aside *aside)
{
	fesetenv(&aside->floats);
	pthread_sigmask(SIG_SETMASK, &aside->signals, NULL);
}

static char failure[512];

static void load(void)
{
	struct aside aside;
	put_aside(&aside);
	void *handle = dlopen("libbraid.so.1", RTLD_NOW | RTLD_LOCAL);
	put_back(&aside);
	if (!handle) {
		snprintf(failure, sizeof failure, "%s", dlerror());
		return;
	}
#define FIND(name)                                    \
	library.name = dlsym(handle, "braid_" #name); \
	if (!library.name)                            \
		snprintf(failure, sizeof failure, "libbraid.so.1 lacks braid_" #name);
	LIBRARY_FUNCTIONS(FIND)
}

const char *library_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, load);
	return failure[0] ? failure : NULL;
}

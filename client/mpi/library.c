#include "library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>

struct library library;

void put_aside(struct aside *aside)
{
	static const int needed_by_go[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGURG, SIGPIPE};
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

/*
 * Loading Go takes over the handlers of faults, and moves all others to a small stack. The program gets them back, so
 * that its crashes are reported as before. Go keeps those signals that may reach its threads in a healthy run.
 */
static void *open_library(void)
{
	struct sigaction before[NSIG];
	bool known[NSIG];
	for (int signal = 1; signal < NSIG; signal++)
		known[signal] = sigaction(signal, NULL, &before[signal]) == 0;
	void *handle = dlopen("libbraid.so.1", RTLD_NOW | RTLD_LOCAL);
	for (int signal = 1; signal < NSIG; signal++)
		if (known[signal] && signal != SIGURG && signal != SIGPIPE && signal != SIGCHLD && signal != SIGPROF)
			sigaction(signal, &before[signal], NULL);
	return handle;
}

static char failure[512];

static void load(void)
{
	struct aside aside;
	put_aside(&aside);
	void *handle = open_library();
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

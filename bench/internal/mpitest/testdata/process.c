#include <dlfcn.h>
#include <fenv.h>
#include <float.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "check.h"

static volatile sig_atomic_t alarms;

/* It has no SA_ONSTACK, and needs more than a goroutine's stack. */
static void on_alarm(int signal)
{
	volatile char scratch[100000];
	for (int i = 0; i < LENGTH(scratch); i += 64)
		scratch[i] = (char)signal;
	alarms = 1;
}

static void under_a_timer(void)
{
	sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
	for (int i = 0; i < 200; i++)
		sum(BY_BRAID, WORLD, 10000);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
	CHECK(alarms);
}

/* As gfortran's -ffpe-trap leaves them. The sum overflows. */
static void with_trapping_floats(void)
{
	fenv_t before;
	fegetenv(&before);
	feenableexcept(FE_OVERFLOW | FE_INVALID | FE_DIVBYZERO);
	fesetround(FE_TOWARDZERO);
	for (int i = 0; i < 30; i++) {
		double value = DBL_MAX;
		usleep(rank == i % size ? 2000 : 0); /* the last to come may add the others' values in its own call */
		expect(BY_BRAID, ALLREDUCE, WORLD);
		MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, WORLD);
		CHECK(value > DBL_MAX && fegetround() == FE_TOWARDZERO);
	}
	fesetenv(&before);
}

static void with_children(void)
{
	pid_t child = fork();
	if (child == 0)
		_exit(3);
	int status;
	CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 3);
	CHECK(system("grep -q libbraid-mpi /proc/$$/maps && ! grep -e libbraid.so -e libmpi /proc/$$/maps") == 0);
	sum(BY_BRAID, WORLD, 10000);
}

static void faults_are_not_gos(void)
{
	struct sigaction action;
	Dl_info owner;
	sigaction(SIGSEGV, NULL, &action);
	CHECK(!dladdr(action.sa_sigaction, &owner) || !strstr(owner.dli_fname, "libbraid"));
}

/* The program goes on using signals, floats and children as if Go were not there. */
void process(void)
{
	faults_are_not_gos();
	under_a_timer();
	with_trapping_floats();
	with_children();
}

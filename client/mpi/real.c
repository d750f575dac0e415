#include "real.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include "log.h"

#if defined(OPEN_MPI)
#define KIND "Open MPI"
#define MARK "ompi_mpi_comm_world"
#else
#define KIND "MPICH"
#define MARK "MPIR_Dup_fn" /* part of the ABI that its derivatives share */
#endif

struct real mpi;

/* RTLD_NEXT does not see a library that was opened with RTLD_LOCAL, as Python opens its extensions. */
void *real_function(const char *name)
{
	void *found = dlsym(RTLD_NEXT, name);
	Dl_info info;
	struct link_map *map;
	if (found || !dladdr1(&mpi, &info, (void **)&map, RTLD_DL_LINKMAP))
		return found;
	for (map = map->l_next; map && !found; map = map->l_next) {
		void *library = dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD);
		found = library ? dlsym(library, name) : NULL;
		if (library && !found)
			dlclose(library);
	}
	return found;
}

/* A program may hold the only live copy of a library's object, so it is asked first. */
void *real_object(const char *name)
{
	void *found = dlsym(RTLD_DEFAULT, name);
	return found ? found : real_function(name);
}

static bool bound;

static void bind(void)
{
	bound = real_object(MARK) != NULL;
#define BIND(name, ...)                          \
	mpi.name = real_function("PMPI_" #name); \
	bound = bound && mpi.name;
	INTERCEPTED(BIND)
	CALLED(BIND)
	if (!bound)
		say("built for " KIND ", and this program has another MPI or an older one, so it runs on that alone: "
		    "run `make mpi` with its mpicc");
}

bool real_bind(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, bind);
	return bound;
}

/* Open MPI's MPI_COMM_NULL_COPY_FN would have to be linked. */
static int copy_nothing(MPI_Comm comm, int key, void *extra, void *value, void *copy, int *copied)
{
	(void)comm, (void)key, (void)extra, (void)value, (void)copy;
	*copied = 0;
	return MPI_SUCCESS;
}

int real_keyval(MPI_Comm_delete_attr_function *on_delete)
{
	int keyval;
	mpi.Comm_create_keyval(copy_nothing, on_delete, &keyval, NULL);
	return keyval;
}

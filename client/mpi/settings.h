/* The variables that decide which calls Braid takes. libbraid reads all the others. */
#ifndef BRAID_MPI_SETTINGS_H
#define BRAID_MPI_SETTINGS_H

#include <stdbool.h>

enum mode { MODE_AUTO, MODE_ALWAYS, MODE_OFF };

struct settings {
	enum mode mode;
	bool reproducible, report;
	bool host_buffers; /* the user vouches that no reduction is given a GPU's memory */
};

/* Collective over MPI_COMM_WORLD. Returns the same on all ranks: MODE_OFF, after a warning, if theirs are unusable. */
struct settings settings_agree(int rank);
bool variable_is_set(const char *name);

#endif

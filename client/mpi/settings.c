#include "settings.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "log.h"
#include "real.h"

/* As for all of Braid's variables, these count for nothing round a value. */
static const char padding[] = " \t\r\n\"'";

static const char *value_of(const char *name, size_t *length)
{
	const char *value = getenv(name) ?: "";
	value += strspn(value, padding);
	*length = strlen(value);
	while (*length > 0 && strchr(padding, value[*length - 1]))
		--*length;
	return value;
}

bool variable_is_set(const char *name)
{
	size_t length;
	value_of(name, &length);
	return length > 0;
}

enum { UNREADABLE = 100 };

static const struct word {
	const char *text;
	int meaning;
} modes[] = {{"", MODE_AUTO}, {"auto", MODE_AUTO}, {"always", MODE_ALWAYS}, {"off", MODE_OFF}, {NULL, UNREADABLE}},
  truths[] = {{"", 0}, {"0", 0}, {"false", 0}, {"no", 0}, {"off", 0}, {"1", 1}, {"true", 1}, {"yes", 1}, {"on", 1}, {NULL, UNREADABLE}};

enum { MODE, REPRODUCIBLE, HOST_BUFFERS, REPORT, VARIABLES };

static const struct variable {
	const char *name, *choices;
	const struct word *words;
} variables[VARIABLES] = {
	[MODE] = {"BRAID_MPI_MODE", "auto, always or off", modes},
	[REPRODUCIBLE] = {"BRAID_REPRODUCIBLE", "1 or 0", truths},
	[HOST_BUFFERS] = {"BRAID_MPI_HOST_BUFFERS", "1 or 0", truths},
	[REPORT] = {"BRAID_MPI_REPORT", "1 or 0", truths},
};

static int read_variable(const struct variable *variable)
{
	size_t length;
	const char *value = value_of(variable->name, &length);
	const struct word *word = variable->words;
	while (word->text && (strlen(word->text) != length || strncasecmp(word->text, value, length) != 0))
		word++;
	return word->meaning;
}

struct settings settings_agree(int rank)
{
	int own[VARIABLES], least[VARIABLES], most[VARIABLES];
	for (int i = 0; i < VARIABLES; i++)
		own[i] = read_variable(&variables[i]);
	mpi.Allreduce(own, least, VARIABLES, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
	mpi.Allreduce(own, most, VARIABLES, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
	least[REPORT] = most[REPORT]; /* any rank may ask for it */

	for (int i = 0; i < VARIABLES; i++) {
		if (most[i] != UNREADABLE && most[i] == least[i])
			continue;
		if (rank == 0 && most[i] == UNREADABLE)
			say("running on MPI alone: %s takes %s", variables[i].name, variables[i].choices);
		else if (rank == 0)
			say("running on MPI alone: the ranks differ in %s; Open MPI passes it to other hosts with -x", variables[i].name);
		return (struct settings){.mode = MODE_OFF, .report = most[REPORT] == 1};
	}
	return (struct settings){
		.mode = most[MODE], .reproducible = most[REPRODUCIBLE], .host_buffers = most[HOST_BUFFERS], .report = most[REPORT]};
}

#include "host.h"

#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

int version, rank, ranks;
const char *directory;

void fail(const char *file, int line, const char *what)
{
	fprintf(stderr, "%s:%d: rank %d expected %s\n", file, line, rank, what);
	_exit(100);
}

void must(const char *file, int line, const char *call, ncclResult_t result)
{
	if (result == ncclSuccess)
		return;
	fprintf(stderr, "%s:%d: rank %d got result %d from %s\n", file, line, rank, result, call);
	_exit((int)result);
}

long long now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000LL + t.tv_nsec;
}

void pause_for(long microseconds)
{
	struct timespec left = {microseconds / 1000000, microseconds % 1000000 * 1000};
	while (nanosleep(&left, &left) != 0)
		;
}

void idle(void)
{
	pause_for(100);
}

void *allocate(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	EXPECT(memory != MAP_FAILED);
	return memory;
}

void give_back(void *memory, size_t size)
{
	EXPECT(mmap(memory, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == memory);
}

static const struct {
	const char *name;
	void (*play)(char **args);
	int arguments;
} scenes[] = {
	{"check", scene_check, 0},
	{"abort", scene_abort, 0},
	{"late", scene_late, 1},
	{"padding", scene_padding, 1},
	{"steps", scene_steps, 1},
	{"refusals", scene_refusals, 0},
	{"tuner", scene_tuner, 0},
	{"time-sums", scene_time_sums, 4},
	{"time-messages", scene_time_messages, 4},
};

/* Scenes with a comma between them are played in turn, and the plugin is unloaded and loaded again in between. */
int main(int argc, char **argv)
{
	if (argc < 7) {
		fprintf(stderr, "usage: %s PLUGIN VERSION DIRECTORY RANK RANKS SCENE[,SCENE]... [ARGUMENT]...\n", argv[0]);
		return 100;
	}
	version = atoi(argv[2]);
	directory = argv[3];
	rank = atoi(argv[4]);
	ranks = atoi(argv[5]);
	EXPECT(rank >= 0 && rank < ranks && ranks <= MOST_RANKS);
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (char *name; (name = strsep(&argv[6], ","));) {
		size_t i = 0;
		while (i < LENGTH(scenes) && strcmp(scenes[i].name, name) != 0)
			i++;
		EXPECT(i < LENGTH(scenes) && scenes[i].arguments == argc - 7);
		load(argv[1]);
		scenes[i].play(argv + 7);
		unload();
	}
	return 0;
}

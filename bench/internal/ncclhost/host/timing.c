/* The scenes of the benchmark. Both take BYTES PIECE IN-FLIGHT ROUNDS, and print the nanoseconds of each round. */
#include "host.h"

void scene_time_sums(char **args)
{
	struct communicator c;
	struct collective k;
	init(&c, 1);
	MUST(connect_collective(&c, &k, atoi(args[2]), (size_t)atol(args[1])));
	for (int round = 0; round < atoi(args[3]); round++) {
		long long nanoseconds;
		MUST(checked_sum(&k, (size_t)atol(args[0]) / sizeof(float), round, &nanoseconds));
		printf("%lld\n", nanoseconds);
	}
	close_collective(&k);
	finalize(&c);
}

/* Rank 0 sends to rank 1, on one connection. */
void scene_time_messages(char **args)
{
	struct communicator c;
	struct mesh m;
	long pieces = atol(args[0]) / atol(args[1]);
	EXPECT(ranks == 2);
	init(&c, 1);
	connect_mesh(&c, &m, 1, atoi(args[2]), (size_t)atol(args[1]));
	for (int round = 0; round < atoi(args[3]); round++)
		printf("%lld\n", timed_transfer(&c, &m.connections[rank == 0], &m.connections[rank != 0], pieces));
	close_mesh(&m);
	finalize(&c);
}

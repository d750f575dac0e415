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

/* Rank 0 sends to rank 1, on one connection. The time has the filling and checking of each piece in it. */
void scene_time_messages(char **args)
{
	struct communicator c;
	struct mesh m;
	long pieces = atol(args[0]) / atol(args[1]);
	EXPECT(ranks == 2);
	init(&c, 1);
	connect_mesh(&c, &m, 1, atoi(args[2]), (size_t)atol(args[1]));
	struct mesh one_way = {&m.connections[rank == 0], 1};
	for (int round = 1; round <= atoi(args[3]); round++) {
		barrier(&c);
		long long began = now();
		MUST(transfer(&one_way, 0, round * pieces, full_length));
		printf("%lld\n", now() - began);
	}
	close_mesh(&m);
	finalize(&c);
}

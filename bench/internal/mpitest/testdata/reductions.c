#include <complex.h>

#include "check.h"

enum { COUNT = 37, WIDEST = 16, MOST_RANKS = 8 };

/* Values are small whole numbers, so that no type rounds or overflows. Some are 0, and some negative where that can be. */
#define FILL(type)                                                           \
	for (int i = 0; i < COUNT; i++)                                      \
		((type *)values)[i] = (type)((i * (rank + 2) + rank) % 5 - offset)

static void make_values(void *values, char kind, int width)
{
	int offset = kind == 'u' || kind == 'b' ? 0 : 2;
	if (kind == 'b')
		FILL(bool);
	else if (kind == 'c' && width == 8)
		FILL(float complex) * (1 + 2 * I);
	else if (kind == 'c')
		FILL(double complex) * (1 + 2 * I);
	else if (kind == 'f' && width == 4)
		FILL(float) + 0.5f;
	else if (kind == 'f')
		FILL(double) + 0.5;
	else if (width == 1)
		FILL(int8_t);
	else if (width == 2)
		FILL(int16_t);
	else if (width == 4)
		FILL(int32_t);
	else
		FILL(int64_t);
}

/* The answer is MPI's own, from MPI_Reduce_local. The turn varies the form of the call. */
static void reduce_both_ways(MPI_Datatype type, char kind, MPI_Op op, bool orders, int turn)
{
	_Alignas(WIDEST) char own[COUNT * WIDEST], want[MOST_RANKS * COUNT * WIDEST], send[COUNT * WIDEST + 1], receive[COUNT * WIDEST + 1];
	int width;
	MPI_Type_size(type, &width);
	int bytes = COUNT * width;
	make_values(own, kind, width);
	if (kind == 'u' && orders && rank == 1 && type != MPI_UNSIGNED_LONG) /* Open MPI itself compares that one as signed */
		own[width - 1] = (char)0x80;
	MPI_Allgather(own, bytes, MPI_BYTE, want, bytes, MPI_BYTE, WORLD);
	for (int other = 1; other < size; other++)
		MPI_Reduce_local(want + other * bytes, want, COUNT, type, op);

	char *in = send + (rank == turn % 4), *out = receive + (rank == turn % 5); /* on one rank it is not aligned */
	int root = turn % size;
	bool to_all = turn % 7 < 4, receives = to_all || rank == root, in_place = receives && turn % 3 == 0;
	memcpy(in_place ? out : in, own, bytes);
	expect(BY_BRAID, to_all ? ALLREDUCE : REDUCE, WORLD);
	if (to_all)
		MPI_Allreduce(in_place ? MPI_IN_PLACE : in, out, COUNT, type, op, WORLD);
	else
		MPI_Reduce(in_place ? MPI_IN_PLACE : in, receives ? out : NULL, COUNT, type, op, root, WORLD);
	CHECK(!receives || memcmp(out, want, bytes) == 0);
	CHECK(in_place || memcmp(in, own, bytes) == 0);
}

void types(void)
{
	const struct {
		MPI_Datatype type;
		char kind;
	} all[] = {{MPI_SIGNED_CHAR, 'i'}, {MPI_SHORT, 'i'}, {MPI_INT, 'i'}, {MPI_LONG, 'i'}, {MPI_UINT8_T, 'u'}, {MPI_UNSIGNED_SHORT, 'u'},
		   {MPI_UNSIGNED, 'u'}, {MPI_UINT64_T, 'u'}, {MPI_INTEGER, 'n'}, {MPI_FLOAT, 'f'}, {MPI_DOUBLE, 'f'}, {MPI_REAL8, 'f'},
		   {MPI_C_FLOAT_COMPLEX, 'c'}, {MPI_DOUBLE_COMPLEX, 'c'}, {MPI_C_BOOL, 'b'}, {MPI_BYTE, 'y'}};
	const struct {
		MPI_Op op;
		const char *kinds;
	} ops[] = {{MPI_SUM, "iunfc"}, {MPI_PROD, "iunf"}, {MPI_MIN, "iunf"}, {MPI_MAX, "iunf"}, {MPI_BAND, "iuny"},
		   {MPI_BOR, "iuny"}, {MPI_BXOR, "iuny"}, {MPI_LAND, "iub"}, {MPI_LOR, "iub"}, {MPI_LXOR, "iub"}};
	int turn = 0;
	for (int t = 0; t < LENGTH(all); t++)
		for (int o = 0; o < LENGTH(ops); o++)
			if (strchr(ops[o].kinds, all[t].kind))
				reduce_both_ways(all[t].type, all[t].kind, ops[o].op, ops[o].op == MPI_MIN || ops[o].op == MPI_MAX, turn++);

	/* Ranks may have different names for one type, and different forms of the call. */
	int values[COUNT];
	fill(values, COUNT, 1);
	MPI_Datatype names[] = {MPI_INT, MPI_INT32_T, MPI_INTEGER};
	expect(BY_BRAID, ALLREDUCE, WORLD);
#if MPI_VERSION >= 4
	if (rank == 1)
		MPI_Allreduce_c(MPI_IN_PLACE, values, COUNT, names[1], MPI_SUM, WORLD);
	else
#endif
		MPI_Allreduce(MPI_IN_PLACE, values, COUNT, names[rank % 3], MPI_SUM, WORLD);
	CHECK(is_sum(values, COUNT, 1));

	/* The test sets BRAID_COMPRESS, whose codes would round these. */
	enum { MANY = 200000 };
	static float floats[MANY];
	for (int i = 0; i < MANY; i++)
		floats[i] = i + rank;
	expect(BY_BRAID, ALLREDUCE, WORLD);
	MPI_Allreduce(MPI_IN_PLACE, floats, MANY, MPI_FLOAT, MPI_SUM, WORLD);
	for (int i = 0; i < MANY; i++)
		CHECK(floats[i] == size * i + size * (size - 1) / 2);
}

/* It appends digits, and so depends on the order of the ranks. */
static void append(void *in, void *inout, int *count, MPI_Datatype *type)
{
	int bytes, *left = in, *right = inout;
	MPI_Type_size(*type, &bytes);
	for (int i = 0; i < *count * bytes / (int)sizeof(int); i += 2) {
		right[i] += left[i] * right[i + 1];
		right[i + 1] *= left[i + 1];
	}
}

static void user_op_on_derived_types(void)
{
	MPI_Datatype pair;
	if (rank == 0)
		MPI_Type_contiguous(2, MPI_INT, &pair);
	else
		MPI_Type_vector(2, 1, 1, MPI_INT, &pair);
	MPI_Type_commit(&pair);
	MPI_Op op;
	MPI_Op_create(append, 0, &op);
	int digits[2] = {rank + 1, 10}, want = 0;
	for (int i = 1; i <= size; i++)
		want = 10 * want + i;
	expect(BY_MPI, ALLREDUCE, WORLD);
	MPI_Allreduce(MPI_IN_PLACE, digits, 1, pair, op, WORLD);
	CHECK(digits[0] == want);
	MPI_Op_free(&op);
	MPI_Type_free(&pair);
}

static void intercommunicator(void)
{
	MPI_Comm side, both;
	MPI_Comm_split(WORLD, rank == 0, 0, &side);
	MPI_Intercomm_create(side, 0, WORLD, rank == 0, 0, &both);
	int bit = 1 << rank, theirs;
	expect(BY_MPI, ALLREDUCE, both);
	MPI_Allreduce(&bit, &theirs, 1, MPI_INT, MPI_SUM, both);
	CHECK(theirs == (rank == 0 ? (1 << size) - 2 : 1));
	MPI_Comm_free(&both);
	MPI_Comm_free(&side);
}

/* What Braid leaves to MPI. */
void others(void)
{
	user_op_on_derived_types();
	intercommunicator();

	int located[2] = {rank == 1, rank};
	expect(BY_MPI, ALLREDUCE, WORLD);
	MPI_Allreduce(MPI_IN_PLACE, located, 1, MPI_2INT, MPI_MAXLOC, WORLD);
	CHECK(located[1] == 1);

	long double wide = 1;
	expect(BY_MPI, ALLREDUCE, WORLD);
	MPI_Allreduce(MPI_IN_PLACE, &wide, 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
	CHECK(wide == size);

	double complex root = I, power = 1;
	for (int i = 0; i < size; i++)
		power *= I;
	expect(BY_MPI, ALLREDUCE, WORLD);
	MPI_Allreduce(MPI_IN_PLACE, &root, 1, MPI_C_DOUBLE_COMPLEX, MPI_PROD, WORLD);
	CHECK(root == power);

	expect(BY_MPI, ALLREDUCE, WORLD);
	MPI_Allreduce(MPI_IN_PLACE, NULL, 0, MPI_INT, MPI_SUM, WORLD);
	expect(BY_MPI, BARRIER, MPI_COMM_SELF);
	MPI_Barrier(MPI_COMM_SELF);
}

/* An odd argument is refused with MPI's class of error, and the communicator lives on. */
void bad_buffers(void)
{
	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
	int values[2] = {0}, class;
	expect(BY_BRAID, ALLREDUCE, WORLD);
	MPI_Error_class(MPI_Allreduce(values, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD), &class);
	CHECK(class == MPI_ERR_BUFFER);
	expect(BY_MPI, REDUCE, WORLD);
	MPI_Error_class(MPI_Reduce(values, values + 1, 1, MPI_INT, MPI_SUM, size, WORLD), &class);
	CHECK(class == MPI_ERR_ROOT);
	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
	sum(BY_BRAID, WORLD, 1);
}

/* Only a sum that is rounded once gives these doubles. It goes on until 20 rounds after a file has appeared. */
void bits(void)
{
	enum { MANY = 100000 };
	static double values[MANY], want[MANY], got[MANY];
	for (int i = 0; i < MANY; i++) {
		int64_t exact = 0;
		for (int other = 0; other < size; other++) {
			int64_t value = (int64_t)((uint64_t)(i * size + other + 1) * 0x9e3779b97f4a7c15u) >> 11;
			value *= 1 << (i + other) % 7;
			exact += value;
			if (other == rank)
				values[i] = (double)value;
		}
		want[i] = (double)exact;
	}
	MPI_Comm comm = WORLD;
	for (int round = 0, left = 20; left > 0; round++) {
		int count = round % 2 ? MANY : 100;
		expect(BY_BRAID, ALLREDUCE, comm);
		MPI_Allreduce(values, got, count, MPI_DOUBLE, MPI_SUM, comm);
		CHECK(memcmp(got, want, count * sizeof *got) == 0);
		if (round == 5 && rank == 0) {
			puts("under way");
			fflush(stdout);
		}
		int killed = access("killed", F_OK) == 0;
		MPI_Bcast(&killed, 1, MPI_INT, 0, WORLD);
		left -= killed;
		if (left == 10)
			MPI_Comm_dup(WORLD, &comm); /* which joins with no switch */
	}
	double factor = 2;
	expect(BY_MPI, ALLREDUCE, WORLD);
	MPI_Allreduce(MPI_IN_PLACE, &factor, 1, MPI_DOUBLE, MPI_PROD, WORLD);
	CHECK(factor == 1 << size);
}

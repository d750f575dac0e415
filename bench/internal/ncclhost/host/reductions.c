/* Collectives whose results are checked. */
#include "host.h"

#include <math.h>

size_t width(ncclDataType_t type)
{
	const size_t widths[ncclNumTypes] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
	return widths[type];
}

static int is_float(ncclDataType_t type)
{
	return type >= ncclFloat16;
}

union element {
	int8_t i8;
	uint8_t u8;
	uint16_t u16;
	int32_t i32;
	uint32_t u32;
	int64_t i64;
	uint64_t u64;
	float f32;
	double f64;
};

/* encode takes a small integer, which an unsigned type wraps. Halves are only ever normal or zero. */
static union element encode(ncclDataType_t type, int value)
{
	union element single = {.f32 = (float)value};
	switch (type) {
	case ncclFloat16:
		return (union element){.u16 = value ? (uint16_t)((single.u32 >> 16 & 0x8000) | ((single.u32 & 0x7fffffff) - (112u << 23)) >> 13) : 0};
	case ncclBfloat16:
		return (union element){.u16 = (uint16_t)(single.u32 >> 16)};
	case ncclFloat32:
		return single;
	case ncclFloat64:
		return (union element){.f64 = value};
	default:
		return (union element){.i64 = value};
	}
}

static double decode(ncclDataType_t type, union element e)
{
	uint32_t half = e.u16;
	switch (type) {
	case ncclInt8:
		return e.i8;
	case ncclUint8:
		return e.u8;
	case ncclInt32:
		return e.i32;
	case ncclUint32:
		return e.u32;
	case ncclInt64:
		return (double)e.i64;
	case ncclUint64:
		return (double)e.u64;
	case ncclFloat16:
		return half & 0x7fff ? (union element){.u32 = (half & 0x8000) << 16 | (((half & 0x7fff) << 13) + (112u << 23))}.f32 : 0;
	case ncclBfloat16:
		return (union element){.u32 = half << 16}.f32;
	case ncclFloat32:
		return e.f32;
	default:
		return e.f64;
	}
}

/* Among the first 256 elements, four ranks have every combination of these. */
static int input(int r, size_t i)
{
	const int values[] = {-1, 1, 2, 3};
	return values[i >> 2 * (r % 4) & 3];
}

static double expected(ncclDataType_t type, ncclRedOp_t op, size_t i)
{
	int sum = 0, product = 1;
	double least = INFINITY, most = -INFINITY;
	for (int r = 0; r < ranks; r++) {
		sum += input(r, i);
		product *= input(r, i);
		least = fmin(least, decode(type, encode(type, input(r, i))));
		most = fmax(most, decode(type, encode(type, input(r, i))));
	}
	double results[] = {decode(type, encode(type, sum)), decode(type, encode(type, product)), most, least, (double)sum / ranks};
	return results[op];
}

static void check_reduction(struct collective *k, ncclDataType_t type, ncclRedOp_t op)
{
	enum { COUNT = 300 };
	char buffer[COUNT * sizeof(union element)];
	for (size_t i = 0; i < COUNT; i++) {
		union element e = encode(type, input(rank, i));
		memcpy(buffer + i * width(type), &e, width(type));
	}
	MUST(allreduce(k, buffer, buffer, COUNT * width(type), type, op));
	for (size_t i = 0; i < COUNT; i++) {
		union element e = {.u64 = 0};
		memcpy(&e, buffer + i * width(type), width(type));
		double want = expected(type, op, i);
		EXPECT(fabs(decode(type, e) - want) <= (op == ncclAvg ? fabs(want) / 128 : 0));
	}
}

void check_reductions(struct collective *k)
{
	EXPECT(ranks <= 4);
	for (ncclDataType_t type = ncclInt8; type < ncclNumTypes; type++) {
		for (ncclRedOp_t op = ncclSum; op <= ncclAvg; op++) {
			int supported = -1;
			MUST(collnet.reduceSupport(type, op, &supported));
			EXPECT(supported == (type <= ncclBfloat16 && (op != ncclAvg || is_float(type))));
			if (supported)
				check_reduction(k, type, op);
		}
	}
}

static void await(void *request)
{
	int done = 0, size;
	while (MUST(collnet.test(request, &done, &size)), !done)
		idle();
}

static size_t clamp(size_t value, size_t least, size_t most)
{
	return value < least ? least : value > most ? most : value;
}

/* A rank's own buffer begins where its part first meets the window. All lengths here are in elements of int32. */
static void check_window(struct collective *k, size_t per_rank, size_t from, size_t to)
{
	const size_t size = sizeof(int32_t), length = to - from, cut = length / 3;
	const size_t own_from = clamp(per_rank * (size_t)rank, from, to), own = clamp(per_rank * (size_t)(rank + 1), from, to) - own_from;
	int32_t *share = (int32_t *)k->buffer, *window = (int32_t *)(k->buffer + k->slot_size);
	ncclNetSGE_v12_t pieces[] = {{k->region, window, cut * size}, {k->region, window + cut, (length - cut) * size}};
	void *request = NULL;

	for (size_t i = 0; i < own; i++)
		share[i] = -(int32_t)(own_from + i) * 1000003 - rank;
	window[length] = share[own] = 77;
	MUST(collnet.iallgather(k->comm, share, 2, pieces, per_rank * size, from * size, length * size, k->region, &request));
	await(request);
	for (size_t i = from; i < to; i++)
		EXPECT(window[i - from] == -(int32_t)i * 1000003 - (int32_t)(i / per_rank));

	for (size_t i = from; i < to; i++)
		window[i - from] = (int32_t)i << rank;
	MUST(collnet.ireducescatter(k->comm, 2, pieces, share, per_rank * size, from * size, length * size, ncclInt32, ncclSum,
				    k->region, &request));
	await(request);
	for (size_t i = 0; i < own; i++)
		EXPECT(share[i] == (int32_t)(own_from + i) * ((1 << ranks) - 1));
	EXPECT(window[length] == 77 && share[own] == 77);
}

/* Windows lie within a part, across two, and over all. */
void check_windows(struct collective *k)
{
	const size_t per_rank = 500, whole = per_rank * (size_t)ranks, steps[] = {333, whole};
	for (size_t s = 0; s < LENGTH(steps); s++)
		for (size_t from = 0; from < whole; from += steps[s])
			check_window(k, per_rank, from, clamp(from + steps[s], 0, whole));
}

/* The values end in the middle of a code's group of 64, and what follows them is as bad as stale memory can be. */
void check_padding(struct collective *k, int coded)
{
	enum { COUNT = 1000 };
	const float stale[] = {3e38f, NAN, -1e30f, INFINITY, 1e-40f};
	float *slot = (float *)k->buffer, values[COUNT];
	int inexact = 0;
	for (size_t i = 0; i < k->slot_size / sizeof *slot; i++)
		slot[i] = stale[i % LENGTH(stale)];
	for (int i = 0; i < COUNT; i++)
		values[i] = (float)(1001 + i) / 1024;
	MUST(allreduce(k, values, values, sizeof values, ncclFloat32, ncclSum));
	for (int i = 0; i < COUNT; i++) {
		float want = (float)((1001 + i) * ranks) / 1024;
		EXPECT(fabsf(values[i] - want) <= want / 32);
		inexact |= values[i] != want;
	}
	EXPECT(inexact == coded);
}

/* Each rank adds its own power of two, so a wrong sum shows who was missed or counted twice. */
ncclResult_t checked_sum(struct collective *k, size_t count, int round, long long *nanoseconds)
{
	float *tensor = malloc(count * sizeof *tensor), total = 0;
	EXPECT(tensor != NULL);
	for (int r = 0; r < ranks; r++)
		total += (float)(1 << r % 8);
	for (size_t i = 0; i < count; i++)
		tensor[i] = (float)(((i + (size_t)round) % 1021 + 1) << rank % 8);
	/* Barriers keep one rank's filling and checking out of another's time. */
	struct collective small = *k;
	small.slot_size = sizeof(int32_t);
	int32_t nothing = 0;
	ncclResult_t result = allreduce(&small, &nothing, &nothing, sizeof nothing, ncclInt32, ncclSum);
	long long began = now();
	if (result == ncclSuccess)
		result = allreduce(k, tensor, tensor, count * sizeof *tensor, ncclFloat32, ncclSum);
	*nanoseconds = now() - began;
	if (result == ncclSuccess)
		result = allreduce(&small, &nothing, &nothing, sizeof nothing, ncclInt32, ncclSum);
	for (size_t i = 0; result == ncclSuccess && i < count; i++)
		EXPECT(tensor[i] == (float)((i + (size_t)round) % 1021 + 1) * total);
	free(tensor);
	return result;
}

#include "call.h"

#include <stdint.h>
#include <string.h>

/* MPI's groups of types, each of which allows certain ops. */
enum family { SIGNED = 1, UNSIGNED = 2, FORTRAN_INTEGER = 4, REAL = 8, COMPLEX = 16, BOOLEAN = 32, BYTE = 64 };

enum { C_INTEGER = SIGNED | UNSIGNED, INTEGER = C_INTEGER | FORTRAN_INTEGER };

static struct type {
	MPI_Datatype handle;
	enum family family;
	int size;
	braid_type element; /* 0 where Braid has none */
} types[48];

static struct op {
	MPI_Op handle;
	int families;
	braid_op op;
} ops[10];

static size_t type_count;

static braid_type element_of(enum family family, int size)
{
	static const braid_type floats[9] = {[4] = BRAID_FLOAT32, [8] = BRAID_FLOAT64};
	static const braid_type signs[9] = {[1] = BRAID_INT8, [2] = BRAID_INT16, [4] = BRAID_INT32, [8] = BRAID_INT64};
	static const braid_type plain[9] = {[1] = BRAID_UINT8, [2] = BRAID_UINT16, [4] = BRAID_UINT32, [8] = BRAID_UINT64};
	if (family == COMPLEX)
		size /= 2;
	if (size > 8)
		return 0;
	if (family & (REAL | COMPLEX))
		return floats[size];
	return family & (SIGNED | FORTRAN_INTEGER) ? signs[size] : plain[size];
}

/* Fortran's sizes depend on how MPI was built, which may also have left a type out. */
static void learn(enum family family, const MPI_Datatype *handles, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (!handles[i] || handles[i] == MPI_DATATYPE_NULL)
			continue;
		struct type *type = &types[type_count++];
		*type = (struct type){.handle = handles[i], .family = family};
		mpi.Type_size(type->handle, &type->size);
		type->element = element_of(family, type->size);
	}
}

#define LEARN(family, ...)                                                \
	do {                                                              \
		const MPI_Datatype handles[] = {__VA_ARGS__};             \
		learn(family, handles, sizeof handles / sizeof *handles); \
	} while (0)

void call_learn_types(void)
{
	LEARN(REAL, MPI_DOUBLE, MPI_FLOAT, MPI_DOUBLE_PRECISION, MPI_REAL);
	LEARN(SIGNED, MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_SHORT, MPI_SIGNED_CHAR, MPI_INT8_T, MPI_INT16_T, MPI_INT32_T, MPI_INT64_T);
	LEARN(UNSIGNED, MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UNSIGNED_SHORT, MPI_UNSIGNED_CHAR,
	      MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T);
	LEARN(FORTRAN_INTEGER, MPI_INTEGER, MPI_AINT, MPI_COUNT, MPI_OFFSET);
	LEARN(COMPLEX, MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_CXX_FLOAT_COMPLEX, MPI_CXX_DOUBLE_COMPLEX, MPI_COMPLEX,
	      MPI_DOUBLE_COMPLEX);
	LEARN(BOOLEAN, MPI_C_BOOL, MPI_CXX_BOOL);
	LEARN(BYTE, MPI_BYTE);
#if defined(MPI_REAL8) && defined(MPI_COMPLEX16) && defined(MPI_INTEGER8)
	LEARN(REAL, MPI_REAL4, MPI_REAL8);
	LEARN(COMPLEX, MPI_COMPLEX8, MPI_COMPLEX16);
	LEARN(FORTRAN_INTEGER, MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8);
#endif

	const struct op known[] = {
		{MPI_SUM, INTEGER | REAL | COMPLEX, BRAID_SUM},
		{MPI_MAX, INTEGER | REAL, BRAID_MAX},
		{MPI_MIN, INTEGER | REAL, BRAID_MIN},
		{MPI_PROD, INTEGER | REAL, BRAID_PROD},
		{MPI_BAND, INTEGER | BYTE, BRAID_BIT_AND},
		{MPI_BOR, INTEGER | BYTE, BRAID_BIT_OR},
		{MPI_BXOR, INTEGER | BYTE, BRAID_BIT_XOR},
		{MPI_LAND, C_INTEGER | BOOLEAN, BRAID_AND},
		{MPI_LOR, C_INTEGER | BOOLEAN, BRAID_OR},
		{MPI_LXOR, C_INTEGER | BOOLEAN, BRAID_XOR},
	};
	memcpy(ops, known, sizeof known);
}

static const struct type *find_type(MPI_Datatype handle)
{
	for (size_t i = 0; i < type_count; i++)
		if (types[i].handle == handle)
			return types[i].element ? &types[i] : NULL;
	return NULL;
}

static const struct op *find_op(MPI_Op handle, enum family family)
{
	for (size_t i = 0; i < sizeof ops / sizeof *ops; i++)
		if (ops[i].handle == handle && ops[i].families & family)
			return &ops[i];
	return NULL;
}

struct call call_reduction(enum collective collective, MPI_Count count, MPI_Datatype handle, MPI_Op op_handle)
{
	struct call call = {.collective = collective};
	const struct type *type = find_type(handle);
	const struct op *op = type ? find_op(op_handle, type->family) : NULL;
	if (!op || count <= 0 || count > PTRDIFF_MAX / type->size)
		return call;
	call.possible = true;
	call.floating = type->family & (REAL | COMPLEX);
	call.type = type->element;
	call.op = op->op;
	call.count = type->family == COMPLEX ? 2 * (size_t)count : (size_t)count;
	call.bytes = (size_t)count * type->size;
	return call;
}

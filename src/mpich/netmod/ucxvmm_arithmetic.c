/* Which of MPI's operations and types the kernels can compute. */
#include "ucxvmm_impl.h"

#include <limits.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Sets of operators, a bit for each. */
enum {
    FOR_COMPLEX = 1 << UCXVMM_SUM | 1 << UCXVMM_PRODUCT,
    FOR_REALS = FOR_COMPLEX | 1 << UCXVMM_MAX | 1 << UCXVMM_MIN,
    FOR_BOOLEANS = 1 << UCXVMM_LOGICAL_AND | 1 << UCXVMM_LOGICAL_OR | 1 << UCXVMM_LOGICAL_XOR,
    FOR_BYTES = 1 << UCXVMM_BIT_AND | 1 << UCXVMM_BIT_OR | 1 << UCXVMM_BIT_XOR,
    FOR_INTEGERS = FOR_REALS | FOR_BOOLEANS | FOR_BYTES,
    FOR_PAIRS = 1 << UCXVMM_MAX_LOCATION | 1 << UCXVMM_MIN_LOCATION
};

/* In the order of ucxvmm_operator. */
static const MPI_Op operators[] = {MPI_SUM,  MPI_PROD, MPI_MAX, MPI_MIN,  MPI_LAND,   MPI_LOR,
                                   MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_MAXLOC, MPI_MINLOC};

/* A type that this MPICH lacks is MPI_DATATYPE_NULL. */
static const struct {
    ucxvmm_number number;
    int operators;
    MPI_Datatype types[20];
} groups[] = {
    {UCXVMM_REAL,
     FOR_REALS,
     {MPI_DOUBLE, MPI_FLOAT, MPI_REAL, MPI_DOUBLE_PRECISION, MPI_REAL4, MPI_REAL8,
      MPIDI_UCXVMM_HALVES}},
    {UCXVMM_SIGNED,
     FOR_INTEGERS,
     {MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_SHORT, MPI_SIGNED_CHAR, MPI_INT8_T, MPI_INT16_T,
      MPI_INT32_T, MPI_INT64_T, MPI_AINT, MPI_OFFSET, MPI_COUNT, MPI_INTEGER, MPI_INTEGER1,
      MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8}},
    {UCXVMM_UNSIGNED,
     FOR_INTEGERS,
     {MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UNSIGNED_SHORT,
      MPI_UNSIGNED_CHAR, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T}},
    {CHAR_MIN < 0 ? UCXVMM_SIGNED : UCXVMM_UNSIGNED, FOR_INTEGERS, {MPI_CHAR}},
    {UCXVMM_COMPLEX,
     FOR_COMPLEX,
     {MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_CXX_FLOAT_COMPLEX, MPI_CXX_DOUBLE_COMPLEX,
      MPI_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_COMPLEX8, MPI_COMPLEX16}},
    {UCXVMM_UNSIGNED, FOR_BOOLEANS, {MPI_C_BOOL, MPI_CXX_BOOL}},
    {UCXVMM_UNSIGNED, FOR_BYTES, {MPI_BYTE}},
    {UCXVMM_BFLOAT, FOR_REALS, {MPIDI_UCXVMM_BFLOAT}},
    {UCXVMM_REAL, FOR_PAIRS, {MPI_DOUBLE_INT, MPI_FLOAT_INT}},
    {UCXVMM_SIGNED, FOR_PAIRS, {MPI_2INT, MPI_LONG_INT, MPI_SHORT_INT, MPI_2INTEGER}},
    {UCXVMM_TWO_REALS, FOR_PAIRS, {MPI_2REAL, MPI_2DOUBLE_PRECISION}}};

/* A Fortran compiler may be told to make its default types longer. */
static int longest(ucxvmm_arithmetic how) {
    if (how.number == UCXVMM_COMPLEX || how.number == UCXVMM_TWO_REALS) {
        return 16;
    }
    return how.op >= UCXVMM_MAX_LOCATION ? 12 : 8;
}

bool MPIDI_UCXVMM_arithmetic(MPI_Op op, MPI_Datatype type, ucxvmm_arithmetic* how) {
    size_t index = 0;
    while (index < COUNT_OF(operators) && operators[index] != op) {
        ++index;
    }
    if (index == COUNT_OF(operators)) {
        return false;
    }
    const MPI_Datatype named = HANDLE_IS_BUILTIN(type) ? MPIDI_UCXVMM_PUBLIC_TYPE(type) : type;
    for (size_t g = 0; g < COUNT_OF(groups); ++g) {
        for (const MPI_Datatype* member = groups[g].types; *member != 0; ++member) {
            if (*member == named && named != MPI_DATATYPE_NULL) {
                *how = (ucxvmm_arithmetic){(ucxvmm_operator)index, groups[g].number,
                                           (int)MPIDI_UCXVMM_size(1, type)};
                return (groups[g].operators >> index & 1) != 0 && how->size > 0 &&
                       how->size <= longest(*how);
            }
        }
    }
    return false;
}

// What the host passes to the kernels. It is both OpenCL C and C++.
//
// Every kernel takes its own struct, a Launch, and then addresses. No address hides in a struct, so
// the driver knows which memory a launch needs. Strides and offsets count elements.
#pragma once

#ifdef __OPENCL_C_VERSION__
typedef long int64_t;
typedef ulong uint64_t;
typedef uint uint32_t;
#else
#include <cstdint>

namespace tenon::level_zero {
#endif

enum {
  kGroupSize = 256,       // work-items in every work-group
  kGroupElements = 1024,  // that a work-group of an elementwise kernel covers
  kSortTile = 512,        // elements that a work-group sorts in local memory
  kProductTile = 64,      // rows and columns of a work-group's part of a matrix product
  kMaxRank = 8,
  kMaxOperands = 4
};

// The values of <tenon/plugin.h>, which OpenCL C cannot include.
enum { kBool, kUint8, kInt8, kInt16, kInt32, kInt64, kFloat16, kBfloat16, kFloat32, kFloat64 };
enum { kBadIndex = 4, kDivisionByZero = 5 };

typedef struct {
  uint64_t first_group;  // a grid beyond the device's limit takes several launches
  uint64_t op_name;      // a host address, which a failure hands back
  uint32_t serial;       // differs from that of the stream's earlier launches, and from 0
} Launch;

// What a failing kernel leaves in host memory for the next synchronisation.
typedef struct {
  uint64_t op_name;
  int64_t index;
  int64_t size;
  uint32_t status;  // written last
} FailureRecord;

typedef struct {
  uint64_t size;
  uint32_t magic;  // n / size is (mul_hi(n, magic) + n) >> shift, for any n below 2^31
  uint32_t shift;
  int64_t strides[kMaxOperands];
} Dimension;

// Numbers the elements of operands of one shape. The innermost dimension comes first.
typedef struct {
  uint64_t count;
  uint32_t rank;
  Dimension dimensions[kMaxRank];
} Walk;

typedef struct {
  uint32_t dtype;
  uint32_t is_scalar;
  uint64_t scalar;  // its bits
} Input;

typedef struct {
  Walk walk;  // the output, then the inputs
  Input inputs[kMaxOperands - 1];
  uint32_t op;
  uint32_t dtype;  // of the output
} MapArguments;

typedef struct {
  uint64_t count;
  int64_t stride;
  uint64_t seed;
  uint64_t offset;
  uint32_t op;
  uint32_t dtype;
} GenerateArguments;

// The lines of operands along one dimension.
typedef struct {
  Walk starts;
  int64_t length;
  int64_t steps[kMaxOperands];
} Lines;

// Each line is cut into parts, and a team of 2^lane_bits work-items takes each part.
typedef struct {
  Lines lines;
  int64_t part_length;
  uint64_t groups_per_part;
  uint32_t lane_bits;
  uint32_t across;  // neighbouring work-items take neighbouring lines, not neighbouring elements
  uint32_t combiner;
  uint32_t input_dtype;
  uint32_t output_dtype;
} TeamArguments;

// For gather and scatter, whose walks leave out the indexed dimension where `steps` has it.
typedef struct {
  Walk walk;
  int64_t steps[kMaxOperands];
  int64_t size;    // that indices must stay below
  int64_t length;  // of a line of the index
  uint32_t combiner;
  uint32_t dtype;
} IndexArguments;

typedef struct {
  Lines lines;        // the positions that are written, then the values
  uint32_t run_bits;  // runs of 2^run_bits elements get sorted, or get merged in pairs
  uint32_t descending;
  uint32_t dtype;
} SortArguments;

typedef struct {
  int64_t row;
  int64_t column;
} MatrixStrides;

// The sum over k is cut into parts, whose results lie `part_step` apart in the output.
typedef struct {
  Walk batches;  // the output, a and b
  MatrixStrides out;
  MatrixStrides a;
  MatrixStrides b;
  int64_t bias_step;
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t part_length;
  int64_t part_step;
  uint64_t groups_per_part;
  uint32_t input_dtype;
  uint32_t output_dtype;
} ProductArguments;

#ifndef __OPENCL_C_VERSION__
}  // namespace tenon::level_zero
#endif

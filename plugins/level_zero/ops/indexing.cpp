// gather, sort, and scatter, which sorts its index.
#include <algorithm>
#include <utility>

#include "ops/geometry.hpp"
#include "ops/ops.hpp"

namespace tenon::level_zero {
namespace {

/// Workspace for 8 bytes of each element of `shape`, with contiguous lines.
View scratch_lines(const Call& call, const View& shape, int dim) {
  return packed(call.scratch(shape.numel() * sizeof(int64_t)), TENON_INT64, shape, dim);
}

void gather_into(const Call& call, const View& out, const View& x, const View& index, int dim) {
  const View lines = restrided(x, dim, 0);
  const IndexArguments arguments = {.walk = walk_of(out, {&out, &index, &lines}),
                                    .steps = {0, 0, x.strides[dim]},
                                    .size = x.shape[dim],
                                    .dtype = x.dtype};
  call.launch(spirv::gather, x.dtype, divide_up(out.numel(), kGroupElements), arguments,
              {address_of(out), address_of(index), address_of(x), call.stream.claim(),
               call.stream.failure()});
}

/// Gives each line of `positions` the stable order of that of `x`.
void argsort(const Call& call, const View& positions, const View& x, int dim, bool descending) {
  const int64_t length = x.shape[dim];
  const uint32_t line_bits = bits_for(length);
  const uint32_t run_bits = std::min(line_bits, bits_for(kSortTile));
  const uint32_t merges = line_bits - run_bits;

  // The passes write to these in turn, and the last one to `positions`.
  struct Runs {
    View positions;
    void* keys = nullptr;
  } runs[2];
  for (uint32_t i = 0; i < std::min(merges, 2U); ++i) {
    runs[i] = {scratch_lines(call, x, dim), call.scratch(x.numel() * sizeof(uint64_t))};
  }
  const Runs last = {positions};
  const auto target_of = [&](uint32_t pass) { return pass == merges ? &last : &runs[pass % 2]; };

  const Runs* sorted = target_of(0);
  SortArguments arguments = {.lines = lines_of(x, dim, {&sorted->positions, &x}),
                             .run_bits = run_bits,
                             .descending = descending ? 1U : 0U,
                             .dtype = x.dtype};
  const int64_t run_count = x.numel() / length * divide_up(length, int64_t{1} << run_bits);
  call.launch(spirv::sort_runs, x.dtype, divide_up(run_count, kSortTile >> run_bits), arguments,
              {address_of(sorted->positions), address_of(x), sorted->keys});
  for (uint32_t pass = 1; pass <= merges; ++pass, ++arguments.run_bits) {
    const Runs* source = std::exchange(sorted, target_of(pass));
    arguments.lines = lines_of(source->positions, dim, {&sorted->positions, &source->positions});
    call.launch(
        spirv::merge_runs, x.dtype, divide_up(x.numel(), kGroupElements), arguments,
        {address_of(sorted->positions), source->positions.buffer, source->keys, sorted->keys});
  }
}

}  // namespace

void gather(const Call& call) {
  gather_into(call, call.output(), call.input(0), call.input(1),
              static_cast<int>(call.attribute(TENON_GATHER_DIM)));
}

void sort(const Call& call) {
  const View x = call.input(0);
  const auto dim = static_cast<int>(call.attribute(TENON_SORT_DIM));
  argsort(call, call.output(1), x, dim, call.attribute(TENON_SORT_DESCENDING) != 0);
  gather_into(call, call.output(0), x, call.output(1), dim);
}

void scatter(const Call& call) {
  const View out = call.output();
  const View index = call.input(1);
  const View source = call.input(2);
  const auto dim = static_cast<int>(call.attribute(TENON_SCATTER_DIM));

  // An index that is broadcast, as an embedding's is, is sorted only once.
  View distinct = index;
  for (int d = 0; d < index.rank; ++d) {
    distinct.shape[d] = d != dim && index.strides[d] == 0 ? 1 : index.shape[d];
  }
  View order = scratch_lines(call, distinct, dim);
  argsort(call, order, distinct, dim, false);
  for (int d = 0; d < index.rank; ++d) {
    order.strides[d] = distinct.shape[d] == index.shape[d] ? order.strides[d] : 0;
  }

  // Even in place, a bool must become 0 or 1.
  if (tenon_data(call.raw.inputs[0]) != address_of(out) || out.dtype == TENON_BOOL) {
    copy(call);
  }
  const View lines[] = {restrided(out, dim, 0), restrided(index, dim, 0),
                        restrided(source, dim, 0)};
  const IndexArguments arguments = {
      .walk = walk_of(source, {&lines[0], &lines[1], &lines[2], &order}),
      .steps = {out.strides[dim], index.strides[dim], source.strides[dim]},
      .size = out.shape[dim],
      .length = index.shape[dim],
      .combiner = static_cast<uint32_t>(call.attribute(TENON_SCATTER_COMBINER)),
      .dtype = out.dtype};
  call.launch(spirv::scatter, out.dtype, divide_up(source.numel(), kGroupElements), arguments,
              {address_of(out), address_of(index), address_of(source), order.buffer,
               call.stream.claim(), call.stream.failure()});
}

}  // namespace tenon::level_zero

// reduce, scan and argmax, whose work-items form teams.
#include <algorithm>
#include <cstdlib>

#include "ops/geometry.hpp"
#include "ops/ops.hpp"

namespace tenon::level_zero {
namespace {

/// How the lines of one operand are shared out.
struct Teams {
  /// With `may_cut`, lines that are too few to fill the device are cut into parts.
  Teams(const Gpu& gpu, const View& lined, int along, bool may_cut) : lead(lined), dim(along) {
    const int64_t length = lead.shape[dim];
    const int64_t lines = lead.numel() / length;
    const Walk starts = walk_of(resized(lead, dim, 1), {&lead});
    across = lines > 1 && std::abs(starts.dimensions[0].strides[0]) < std::abs(lead.strides[dim]);
    // Each lane should have four elements. Across, 32 neighbours should read 32 lines, and more
    // lanes than one are wanted only to fill the device.
    lane_bits = std::min(bits_for(divide_up(length, 4)), bits_for(kGroupSize));
    if (across) {
      lane_bits = std::min({lane_bits, bits_for(divide_up(gpu.resident_items, lines)),
                            bits_for(kGroupSize) - bits_for(std::min<int64_t>(lines, 32))});
    }
    groups_per_part = divide_up(lines, kGroupSize >> lane_bits);
    const int64_t wanted = gpu.resident_items / kGroupSize / groups_per_part;
    const int64_t most = may_cut ? std::min(wanted, (length >> lane_bits) / 8) : 1;
    part_length = divide_up(length, std::max<int64_t>(most, 1));
    parts = divide_up(length, part_length);
  }

  /// Workspace with one element for each part of each line.
  View for_parts(const Call& call, uint32_t dtype) const {
    const View shape = resized(lead, dim, parts);
    return packed(call.scratch(shape.numel() * sdk::element_size(dtype)), dtype, shape, dim);
  }

  /// `more` holds a scan's carries, or argmax's candidates.
  void launch(const Call& call, const Kernel& kernel, uint32_t combiner, const View& out,
              const View& x, const View& more, auto... more_address) const {
    const TeamArguments arguments = {.lines = lines_of(lead, dim, {&out, &x, &more}),
                                     .part_length = part_length,
                                     .groups_per_part = static_cast<uint64_t>(groups_per_part),
                                     .lane_bits = lane_bits,
                                     .across = across ? 1U : 0U,
                                     .combiner = combiner,
                                     .input_dtype = x.dtype,
                                     .output_dtype = out.dtype};
    call.launch(kernel, x.dtype, groups_per_part * parts, arguments,
                {address_of(out), address_of(x), more_address...});
  }

  View lead;
  int dim;
  bool across;
  uint32_t lane_bits;
  int64_t groups_per_part;
  int64_t part_length;
  int64_t parts;
};

}  // namespace

void reduce_into(const Call& call, const View& out, const View& x, int dim, uint32_t combiner) {
  Teams(call.gpu, x, dim, false).launch(call, spirv::reduce, combiner, out, x, {});
}

void reduce(const Call& call) {
  View x = call.input(0);
  const auto dim = static_cast<int>(call.attribute(TENON_REDUCE_DIM));
  const auto combiner = static_cast<uint32_t>(call.attribute(TENON_REDUCE_COMBINER));
  if (const Teams teams(call.gpu, x, dim, true); teams.parts > 1) {
    const View totals = teams.for_parts(call, compute_dtype(x.dtype));
    teams.launch(call, spirv::reduce, combiner, totals, x, {});
    x = totals;
  }
  reduce_into(call, call.output(), x, dim, combiner);
}

void scan(const Call& call) {
  const View x = call.input(0);
  const auto dim = static_cast<int>(call.attribute(TENON_SCAN_DIM));
  const auto combiner = static_cast<uint32_t>(call.attribute(TENON_SCAN_COMBINER));
  const Teams teams(call.gpu, x, dim, true);
  View carries;
  if (teams.parts > 1) {
    const View totals = teams.for_parts(call, compute_dtype(x.dtype));
    carries = teams.for_parts(call, totals.dtype);
    teams.launch(call, spirv::reduce, combiner, totals, x, {});
    Teams(call.gpu, totals, dim, false)
        .launch(call, spirv::scan, combiner, carries, totals, {}, nullptr);
  }
  teams.launch(call, spirv::scan, combiner, call.output(), x, carries, carries.buffer);
}

void argmax(const Call& call) {
  const View x = call.input(0);
  const auto dim = static_cast<int>(call.attribute(TENON_ARGMAX_DIM));
  const Teams teams(call.gpu, x, dim, true);
  const View best = teams.parts > 1 ? teams.for_parts(call, TENON_INT64) : call.output();
  teams.launch(call, spirv::argmax, 0, best, x, {}, nullptr);
  if (teams.parts > 1) {
    Teams(call.gpu, best, dim, false)
        .launch(call, spirv::argmax, 0, call.output(), x, best, best.buffer);
  }
}

}  // namespace tenon::level_zero

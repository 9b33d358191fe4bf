#include "cases/doubtful_entries.hpp"

#include <fmt/ranges.h>

#include <map>
#include <optional>

#include "dispatch/op.hpp"
#include "runtime/dtypes.hpp"

namespace tenon::conformance {
namespace {

constexpr std::string_view kHowToWriteASet =
    "A set is TENON_DTYPE(x) | TENON_DTYPE(y), never a bare dtype";
constexpr TenonDTypes kIndexDTypes = TENON_DTYPE(TENON_INT32) | TENON_DTYPE(TENON_INT64);

/// Floats that were written without TENON_DTYPE.
struct BareFloats {
  TenonDTypes value;
  std::string_view written;
  TenonDTypes meant;
};

// Any other `|` of bare floats has one of these values too.
constexpr BareFloats kBareFloats[] = {
    {TENON_FLOAT16, "TENON_FLOAT16", TENON_DTYPE(TENON_FLOAT16)},
    {TENON_BFLOAT16, "TENON_BFLOAT16", TENON_DTYPE(TENON_BFLOAT16)},
    {TENON_FLOAT32, "TENON_FLOAT32", TENON_DTYPE(TENON_FLOAT32)},
    {TENON_FLOAT64, "TENON_FLOAT64", TENON_DTYPE(TENON_FLOAT64)},
    {TENON_FLOAT32 | TENON_FLOAT16, "TENON_FLOAT32 | TENON_FLOAT16", TENON_DTYPE(TENON_FLOAT32)},
    {TENON_FLOAT32 | TENON_BFLOAT16, "TENON_FLOAT32 | TENON_BFLOAT16", TENON_DTYPE(TENON_FLOAT32)}};

const BareFloats* as_bare_floats(TenonDTypes set) {
  const auto* found = std::ranges::find(kBareFloats, set, &BareFloats::value);
  return found == std::end(kBareFloats) ? nullptr : found;
}

std::string declared_set(TenonDTypes set) {
  const std::string names = (set & TENON_DTYPES_ALL) != 0
                                ? detail::dtype_names(set & TENON_DTYPES_ALL)
                                : fmt::format("no dtype ({:#x})", set);
  const BareFloats* bare = as_bare_floats(set);
  return bare == nullptr ? names
                         : fmt::format("{}, which is what a bare {} means", names, bare->written);
}

struct EntrysOp {
  std::string name;
  TenonDTypes dtypes;
};

std::optional<EntrysOp> op_with_id(const BackendInfo& backend, uint32_t id) {
  const auto own = std::ranges::find(backend.vendor_ops, id, &VendorOpDescription::op);
  if (own != backend.vendor_ops.end()) {
    return EntrysOp{own->signature.substr(0, own->signature.find('(')), own->dtypes};
  }
  if (const detail::Op* op = detail::find_op(id)) {
    return EntrysOp{std::string(op->name), op->dtypes};
  }
  return std::nullopt;
}

/// Narrow integers are meant if the op has entries for wider ones, or for that float too.
bool seems_bare(const BackendInfo& backend, const KernelDescription& entry, TenonDTypes usable) {
  const BareFloats* bare = as_bare_floats(entry.dtypes);
  return bare != nullptr && (bare->meant & usable) != 0 &&
         std::ranges::none_of(backend.kernels, [&](const KernelDescription& other) {
           return other.op == entry.op && (other.dtypes & (bare->meant | kIndexDTypes)) != 0;
         });
}

/// Empty if there is none.
std::string doubt_about(const BackendInfo& backend, const KernelDescription& entry,
                        TenonDTypes of_op, TenonDTypes of_devices) {
  std::string trouble;
  if ((entry.dtypes & of_op) == 0) {
    trouble = "It can never run: the op takes " + detail::dtype_names(of_op);
  } else if ((entry.dtypes & of_op & of_devices) == 0) {
    trouble = "It can never run: `describe` gives the device " + detail::dtype_names(of_devices);
  } else if (seems_bare(backend, entry, of_op & of_devices)) {
    trouble = "It will be called with integers";
  } else {
    return "";
  }
  return fmt::format("declares {}. {}. {}", declared_set(entry.dtypes), trouble, kHowToWriteASet);
}

}  // namespace

std::vector<std::string> doubts_about(const BackendInfo& backend) {
  // A later version has ops and dtypes that this one does not know, and a switch cuts down sets.
  if (backend.abi_minor > TENON_ABI_MINOR || !backend.disabled_kernels.empty()) {
    return {};
  }
  std::vector<std::string> doubts;
  // The host has added bool and the indices. Devices with only 8-bit integers do exist.
  if (backend.device().dtypes == (TENON_FLOAT32 | TENON_DTYPE(TENON_BOOL) | kIndexDTypes)) {
    doubts.push_back(
        fmt::format("the device declares {}. {}", declared_set(TENON_FLOAT32), kHowToWriteASet));
  }
  TenonDTypes of_devices = 0;
  for (const DeviceDescription& device : backend.devices) {
    of_devices |= device.dtypes;
  }
  std::map<std::string, std::vector<std::string>> ops_by_doubt;
  for (const KernelDescription& entry : backend.kernels) {
    const std::optional<EntrysOp> op = op_with_id(backend, entry.op);
    if (!op) {
      doubts.push_back(
          fmt::format("the kernel entry for op {} can never run: no op has that number", entry.op));
    } else if (const std::string doubt = doubt_about(backend, entry, op->dtypes, of_devices);
               !doubt.empty()) {
      ops_by_doubt[doubt].push_back(op->name);
    }
  }
  for (const auto& [doubt, ops] : ops_by_doubt) {
    doubts.push_back(fmt::format("{} kernel entry for {} {}", ops.size() > 1 ? "each" : "the",
                                 fmt::join(ops, ", "), doubt));
  }
  return doubts;
}

void warn_of_doubts(const BackendInfo& backend) {
  for (const std::string& doubt : doubts_about(backend)) {
    fmt::print(stderr, "tenon: warning: {}.\n", doubt);
  }
}

}  // namespace tenon::conformance

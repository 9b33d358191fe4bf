#include "observe/costs.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <map>
#include <mutex>
#include <optional>
#include <system_error>

#include "observe/ledger.hpp"
#include "runtime/log.hpp"

namespace tenon::detail {
namespace {

/// A call of an op with kernels, in progress or just ended.
struct Frame {
  Frame* outer = nullptr;
  const Op* op = nullptr;
  int64_t host_time = 0;
  MarkRef start;
  MarkRef stop;
  /// Set unless it is native: the kernel that it wants, and the bytes that it moved for want of
  /// one.
  std::optional<LedgerRow> wish;
  /// What its pieces wrote.
  int64_t pieces_bytes = 0;
  /// The piece that ended a trial because it needed the host.
  std::string lacks;
  /// Of an outermost call: its copies and fills, which adapt or promote its operands.
  std::vector<std::shared_ptr<const Frame>> copies;
};

constinit thread_local Frame* innermost = nullptr;

template <size_t kSize>
void put(std::array<char, kSize>& field, std::string_view text) {
  field[text.copy(field.data(), kSize - 1)] = '\0';
}

NeededLayout layout_of(const Tensor& operand) {
  if (operand.is_contiguous()) {
    return is_whole(operand) ? NeededLayout::whole : NeededLayout::contiguous;
  }
  return is_dense(operand) ? NeededLayout::dense : NeededLayout::strided;
}

/// An expanded dimension travels once.
int64_t bytes_of(const Tensor& operand) {
  return operand.element_size() *
         std::min(operand.numel(), reach(operand.sizes(), operand.strides()).extent());
}

LedgerRow wish_of(const Activity& activity, const Job& job, const Frame& frame) {
  const Call& call = job.call;
  const auto kernels = job.device.kernels(call.op.id, job.dtype);
  LedgerRow row{.route = activity.route,
                .cause = !activity.declined.empty() ? Cause::declined
                         : kernels.empty()          ? Cause::no_kernel
                                                    : Cause::operands,
                .flags = job.in_place ? uint32_t{TENON_KERNEL_IN_PLACE} : 0,
                .dtypes = set_of(job.dtype),
                .calls = 1};
  put(row.backend, job.device.plugin.name);
  put(row.op, call.op.name);
  put(row.detail, row.cause == Cause::declined ? activity.declined : frame.lacks);
  const bool travels = row.route == Route::host && !job.device.is_host_addressable();
  row.bytes = row.route == Route::host ? 0 : frame.pieces_bytes;
  const auto consider = [&](const Tensor& operand) {
    if (is_number(operand)) {
      row.flags |= TENON_KERNEL_SCALARS;
      return;
    }
    row.layout = std::max(row.layout, layout_of(operand));
    row.bytes += travels ? bytes_of(operand) : 0;
    for (const TenonKernel* kernel : kernels) {
      row.rank = std::max<int64_t>(row.rank, operand.dim() > kernel->max_rank ? operand.dim() : 0);
      row.unaligned |= impl(operand).descriptor.dl.byte_offset % kernel->alignment != 0 ? 1 : 0;
    }
  };
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.in(i).defined()) {
      consider(call.in(i));
      row.dtypes |= call.op.inputs[i].any_dtype ? set_of(call.in(i).dtype()) : 0;
    }
  }
  std::ranges::for_each(call.outputs, [&](const Tensor* output) { consider(*output); });
  if (row.cause == Cause::operands && call.op.id == TENON_OP_COPY &&
      std::ranges::none_of(kernels,
                           [&](auto* kernel) { return (row.dtypes & ~kernel->dtypes) == 0; })) {
    row.cause = Cause::no_kernel;
  }
  return row;
}

class Costs final : public Listener {
 public:
  Costs(Ledger& ledger, DeviceClock& clock) : ledger_(ledger), clock_(clock) {}

  State begin(const Activity& activity) override {
    if (activity.call == nullptr || !activity.call->op.has_kernels()) {
      return nullptr;
    }
    // What a program does on the host beside its backend is no kernel's fault.
    if (innermost == nullptr && activity.device != &default_device().state() &&
        activity.device == &host_device().state()) {
      return nullptr;
    }
    auto frame = std::make_shared<Frame>(Frame{.outer = innermost, .op = &activity.call->op});
    if (frame->outer == nullptr || is_outermost_copy(*frame)) {
      frame->start = clock_.begin(*activity.device);
      frame->host_time = -host_now();
    }
    innermost = frame.get();
    return frame;
  }

  void routed(const Activity& activity, const Job& job, const State& state) override {
    if (auto* frame = static_cast<Frame*>(state.get())) {
      frame->wish = wish_of(activity, job, *frame);
    }
  }

  void end(const Activity& activity, const State& state) override {
    const auto frame = std::static_pointer_cast<Frame>(state);
    if (!frame) {
      return;
    }
    frame->host_time += host_now();
    Frame* const outer = innermost = frame->outer;
    if (activity.failed) {
      if (outer != nullptr && frame->wish && activity.route == Route::host) {
        outer->lacks = !frame->lacks.empty() ? frame->lacks
                                             : fmt::format("{} in {}", activity.name,
                                                           dtype_names(frame->wish->dtypes));
      }
    } else if (outer == nullptr) {
      end_outermost(activity, frame);
    } else {
      outer->pieces_bytes += frame->pieces_bytes;
      for (const Tensor* output : activity.call->outputs) {
        outer->pieces_bytes += output->numel() * output->element_size();
      }
      if (is_outermost_copy(*frame)) {
        frame->stop = frame->start ? clock_.end(*frame->start) : nullptr;
        outer->copies.push_back(frame);
      }
    }
  }

 private:
  /// A frame whose time goes to a row.
  using Charge = std::pair<std::shared_ptr<const Frame>, LedgerRow*>;

  static bool is_outermost_copy(const Frame& frame) {
    return frame.outer != nullptr && frame.outer->outer == nullptr &&
           (frame.op->id == TENON_OP_COPY || frame.op->id == TENON_OP_FILL);
  }

  /// The host's time counts at once, and gives way to the device's when that is known.
  void end_outermost(const Activity& activity, const std::shared_ptr<Frame>& frame) {
    std::unique_lock lock(mutex_);
    std::vector<Charge> charges;
    LedgerRow* const own = frame->wish ? enter(*frame->wish) : nullptr;
    if (activity.route > Route::adapted) {
      charges.emplace_back(frame, own);
    } else {
      // The kernel would have run anyway. Only the copies around it are lost.
      for (const std::shared_ptr<const Frame>& copy : frame->copies) {
        charges.emplace_back(copy, own == nullptr && copy->wish ? enter(*copy->wish) : own);
      }
    }
    frame->copies.clear();
    std::erase_if(charges, [](const Charge& charge) { return charge.second == nullptr; });
    for (const auto& [charged, row] : charges) {
      row->nanoseconds += charged->host_time;
    }
    ++ledger_.calls;
    ledger_.nanoseconds += frame->host_time;
    ledger_.untimed_calls += activity.device->asynchronous ? 1 : 0;
    lock.unlock();

    if (frame->start) {
      clock_.end(*frame->start, [this, frame, charges = std::move(charges)](const Mark& stop) {
        const auto correction = [](const Frame& of, const Mark* end) {
          const bool timed = end != nullptr && end->passed;
          return timed ? std::llround(end->device_time - of.start->device_time) - of.host_time : 0;
        };
        const std::scoped_lock passed(mutex_);
        for (const auto& [charged, row] : charges) {
          row->nanoseconds += correction(*charged, charged == frame ? &stop : charged->stop.get());
        }
        ledger_.nanoseconds += correction(*frame, &stop);
        --ledger_.untimed_calls;
      });
    }
  }

  /// Adds a call to its row. Null if the ledger is full, which takes several backends.
  LedgerRow* enter(const LedgerRow& wish) {
    LedgerRow*& row = rows_[{wish.backend.data(), wish.op.data(), wish.route, wish.cause}];
    if (row != nullptr) {
      merge(*row, wish);
    } else if (ledger_.row_count < ledger_.rows.size()) {
      row = &(ledger_.rows[ledger_.row_count] = wish);
      ++ledger_.row_count;
    }
    return row;
  }

  Ledger& ledger_;
  DeviceClock& clock_;
  /// Guards the ledger and its index. Taken after the clock's lock.
  std::mutex mutex_;
  std::map<std::tuple<std::string, std::string, Route, Cause>, LedgerRow*> rows_;
};

}  // namespace

void merge(LedgerRow& total, const LedgerRow& more) {
  total.detail = total.detail[0] == '\0' ? more.detail : total.detail;
  total.layout = std::max(total.layout, more.layout);
  total.rank = std::max(total.rank, more.rank);
  total.unaligned |= more.unaligned;
  total.flags |= more.flags;
  total.dtypes |= more.dtypes;
  total.calls += more.calls;
  total.nanoseconds += more.nanoseconds;
  total.bytes += more.bytes;
}

std::shared_ptr<Listener> count_costs(const std::string& folder, DeviceClock& clock) {
  std::string path = folder + "/XXXXXX";
  const int file = mkostemp(path.data(), O_CLOEXEC);
  // With the room taken now, a full disk cannot fault a later write.
  int error = file < 0 ? errno : posix_fallocate(file, 0, sizeof(Ledger));
  void* memory = MAP_FAILED;
  if (error == 0) {
    memory = mmap(nullptr, sizeof(Ledger), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    error = errno;
  }
  if (file >= 0) {
    close(file);
  }
  if (memory == MAP_FAILED) {
    log_line(TENON_LOG_WARNING, fmt::format("`tenon run` will not count this process: {}: {}",
                                            folder, std::generic_category().message(error)));
    return nullptr;
  }
  Ledger& ledger = *static_cast<Ledger*>(memory);
  ledger.version = kLedgerVersion;
  // Or the first op that falls back would be charged for loading `cpu`, and lead the ranking.
  try {
    host_device();
  } catch (const Error& absence) {
    log_line(TENON_LOG_WARNING, absence.what());
  }
  return std::make_shared<Costs>(ledger, clock);
}

}  // namespace tenon::detail

#include "fused/examiner.hpp"

#include <algorithm>

#include "runner/text.hpp"
#include "schedule/compiler.hpp"
#include "schedule/promises.hpp"

namespace tenon::conformance {
namespace {

const TenonCompileTable& usable_table(const detail::Plugin& plugin) {
  const TenonCompileTable* table = detail::compile_table(plugin);
  if (table == nullptr) {
    reject("the host cannot read the table " TENON_COMPILE_NAME ": see TENON_COMPILE_TABLE_HEADER");
  }
  return *table;
}

FusedOffer offer_of(RawDevice& device, const TenonCompileTable& table) {
  const auto supports = [&table, dtypes = device.info.dtypes](uint32_t op, DType dtype) {
    return detail::contains(dtypes, dtype) && table.supports(op, static_cast<uint32_t>(dtype)) != 0;
  };
  if (std::ranges::none_of(detail::kAllDTypes,
                           [&](DType t) { return supports(TENON_OP_COPY, t); })) {
    cannot_tell("`supports` takes copy for no dtype, and every fused kernel needs that");
  }
  return {supports, detail::target_of(device.plugin, device.handle), device.info.numerics,
          device.random.bits()};
}

}  // namespace

void FusedRun::reject_for(std::string_view when, std::string_view flaw) const {
  std::string operands;
  const std::vector<int32_t> all = operands_of(kernel);
  for (size_t i = 0; i < all.size(); ++i) {
    const auto [dtype, length] = trial.schedule.arrays[all[i]];
    operands += fmt::format("operand {}: {}, {} [{}]\n", i,
                            i < kernel.inputs.size() ? "input" : "output", dtype, length);
  }
  throw Verdict{.outcome = Outcome::failed,
                .message = fmt::format("{}{}{}", when, when.empty() ? "" : ", ", flaw),
                .operands = fmt::format("The kernel: {}\n{}", trial.title,
                                        indented(operands + detail::to_string(kernel)))};
}

void FusedRun::judge(const FusedCall& call, std::string_view when) const {
  if (const std::string flaw = call.flaw(stores); !flaw.empty()) {
    reject_for(when, flaw);
  }
}

Examiner::Examiner(RawDevice& on)
    : device(on), table(usable_table(on.plugin)), offer(offer_of(on, table)) {}

bool Examiner::perform(const FusedRun& run, FusedCall& call, RawDevice& user,
                       TenonStream* stream) const {
  call.write(stream);
  Status status = call.launch(table, run.handle, stream);
  if (status.code == TENON_OK) {
    call.read(stream);
    status = user.try_synchronize(stream);
  }
  const bool narrows = (offer.numerics & TENON_NUMERICS_NARROW_INT64) != 0;
  if (status.code != TENON_OK && !(status.code == TENON_DOES_NOT_FIT && narrows)) {
    run.reject_for("", "it ended with " + describe(status));
  }
  return status.code == TENON_OK;
}

bool Examiner::examine_run(const FusedRun& run, Arrays& results) {
  RawDevice user(device, 0);
  TenonStream* stream = user.stream();
  FusedCall aligned(user, run.kernel, run.arrays, 0);
  if (!perform(run, aligned, user, stream)) {
    return false;
  }
  run.judge(aligned, "");
  const std::vector<Bytes> first = aligned.buffers();
  if (perform(run, aligned, user, stream) && aligned.buffers() != first) {
    run.judge(aligned, "in a second call");
    run.reject_for("against KERNEL-5", "a second call gave other bits");
  }
  FusedCall shifted(user, run.kernel, run.arrays, 1);
  if (perform(run, shifted, user, stream)) {
    run.judge(shifted, "against COMPILE-3, only with operands that start at odd elements");
  }
  aligned.take_results(run.stores, results);
  for (const PermittedStore& store : run.stores) {
    const int64_t open = std::ranges::count(store.values.open, true);
    open_elements_ += open;
    judged_elements_ += std::ssize(store.positions) - open;
  }
  return true;
}

void Examiner::examine(const FusedTrial& trial, std::span<void* const> handles, const Check& more) {
  ++trials_;
  declined_ += handles.empty() ? 1 : 0;
  for (const Arrays& start : trial.runs) {
    // Each kernel of a schedule is judged by what the device's earlier ones really gave.
    Arrays results = start;
    for (size_t k = 0; k < handles.size(); ++k) {
      const Arrays arrays = results;
      const FusedKernel& kernel = trial.schedule.kernels[k];
      const std::vector<PermittedStore> stores = permitted_stores(kernel, arrays, offer.numerics);
      const FusedRun run{trial, kernel, handles[k], arrays, stores};
      if (!examine_run(run, results)) {
        break;
      }
      if (more) {
        more(run);
      }
    }
  }
}

void Examiner::examine(const FusedTrials& trials, const Check& more) {
  if (trials.empty()) {
    return;
  }
  for (const FusedTrial& trial : trials) {
    for (const FusedKernel& kernel : trial.schedule.kernels) {
      if (const std::string broken = broken_promise(kernel, trial.schedule.arrays, offer.target);
          !broken.empty()) {
        reject("the fault is Tenon's, not the backend's: in {}, {}", trial.title, broken);
      }
    }
  }
  const CompiledTrials compiled(device, table, trials);
  for (size_t i = 0; i < trials.size(); ++i) {
    examine(trials[i], compiled.handles(i), more);
  }
}

void Examiner::conclude() const {
  if (trials_ == 0) {
    inapplicable("the plugin's `supports` and limits take none of these kernels");
  }
  if (declined_ > 0) {
    cannot_tell(fmt::format("`compile` declined {} of {} fused kernels", declined_, trials_));
  }
  if (judged_elements_ <= open_elements_) {
    cannot_tell("the device's declared numerics leave most results of the fused kernels open");
  }
}

}  // namespace tenon::conformance

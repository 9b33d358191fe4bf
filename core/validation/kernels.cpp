// The layer's side of a kernel entry: `prepare`, `run` and `release_plan`.
#include <fmt/ranges.h>

#include "dispatch/declared_op.hpp"
#include "runtime/log.hpp"
#include "validation/rehearsal.hpp"
#include "validation/tables.hpp"

namespace tenon::detail::validation {
namespace {

/// The host holds one of these in place of each plan, as `release_plan` gets nothing else.
struct PlanRecord : Resource {
  const KernelEntry* entry = nullptr;
  TenonDevice* device = nullptr;
  void* plan = nullptr;
  std::string key;
};

class Plans {
 public:
  void* add(const PlanRecord& plan) {
    const auto record = std::make_shared<PlanRecord>(plan);
    const std::scoped_lock lock(mutex_);
    return all_.emplace(record.get(), record).first->first;
  }
  std::shared_ptr<PlanRecord> find(void* handle) {
    const std::scoped_lock lock(mutex_);
    const auto found = all_.find(handle);
    return found != all_.end() ? found->second : nullptr;
  }
  void remove(void* handle) {
    const std::scoped_lock lock(mutex_);
    all_.erase(handle);
  }

 private:
  std::mutex mutex_;
  std::map<void*, std::shared_ptr<PlanRecord>> all_;
};

Plans& plans() {
  static auto* const instance = new Plans;
  return *instance;
}

/// All that a plan may depend on (KERNEL-8), but the thread count.
std::string key_of(const KernelCall& launch) {
  const TenonCall& call = launch.call;
  std::string key;
  for (const auto operands : {inputs_of(call), outputs_of(call)}) {
    for (const TenonTensor* x : operands) {
      key += x != nullptr ? fmt::format("({}", x->dtype) : "(";
      for (int32_t d = 0; x != nullptr && d < x->dl.ndim; ++d) {
        key += fmt::format(" {}x{}", x->dl.shape[d], x->dl.shape[d] > 1 ? x->dl.strides[d] : 0);
      }
    }
  }
  for (size_t i = 0; i < call.attr_count; ++i) {
    const TenonAttr& attr = call.attrs[i];
    if ((launch.entry.op.value_attrs >> i & 1) == 0) {
      key += to_string(attr.kind == TENON_ATTR_INTS ? IntArrayRef(attr.as.ints, attr.count)
                                                    : IntArrayRef(attr.as.i));
    }
  }
  return key;
}

Status make_plan(KernelCall& launch, void** result) {
  require_pointer(result, "plan");
  PlanRecord record{{}, &launch.entry, launch.call.device, nullptr, key_of(launch)};
  Status status = launch.invoke(
      [&](const TenonCall* call) { return launch.entry.kernel.prepare(call, &record.plan); },
      launch.call, launch.host_workspace());
  if (status.ok()) {
    *result = plans().add(record);
    const std::scoped_lock lock(launch.ledger.mutex);
    ++launch.ledger.device(record.device).plans;
  }
  return status;
}

void take_plan(KernelCall& launch) {
  if (launch.entry.kernel.prepare == nullptr) {
    if (launch.call.plan != nullptr) {
      host_broke(kContract, "the call has a plan, and the entry no `prepare`");
    }
    return;
  }
  const std::shared_ptr<PlanRecord> record = plans().find(launch.call.plan);
  if (!record) {
    host_broke("KERNEL-8", "the call's plan was released, or never prepared");
  }
  if (record->entry != &launch.entry || record->device != launch.call.device ||
      record->key != key_of(launch)) {
    host_broke("KERNEL-8", "the plan was prepared for another call than {}", launch.describe());
  }
  launch.call.plan = record->plan;
  launch.used.push_back(record);
}

Status queue(KernelCall& launch) {
  Status status = launch.invoke(launch.entry.kernel.run, launch.call, launch.host_workspace());
  if (status.ok()) {
    const std::scoped_lock lock(launch.ledger.mutex);
    launch.ledger.note_queued(launch.stream.get(), launch.used);
  }
  return status;
}

void admit_unrehearsed(const KernelCall& launch, std::string_view why) {
  const std::scoped_lock lock(launch.ledger.mutex);
  if (launch.ledger.unrehearsed.insert(launch.call.op).second) {
    log_line(TENON_LOG_WARNING,
             fmt::format("TENON_VALIDATE: what {} writes is not checked in {}: {}",
                         launch.ledger.plugin.name, launch.describe(), why));
  }
}

Status run_kernel(KernelCall& launch) {
  take_plan(launch);
  std::unique_lock lock(launch.ledger.mutex);
  // A callback may block until this thread goes on, and any stream may be waiting for it.
  const bool may_be_stalled = !launch.ledger.callbacks.empty();
  lock.unlock();
  if (may_be_stalled) {
    return queue(launch);
  }
  const auto turn = launch.stream ? std::unique_lock(launch.stream->turn)
                                  : std::unique_lock<std::recursive_mutex>();
  launch.wait_for_earlier_work();

  std::optional<Rehearsal> rehearsal;
  if (launch.ledger.level == Validation::all) {
    try {
      if (Status status = rehearsal.emplace(launch).run(); !status.ok()) {
        return status;
      }
    } catch (const CannotRehearse& obstacle) {
      rehearsal.reset();
      admit_unrehearsed(launch, obstacle.why);
    }
  }
  Status status = launch.complete([&] { return queue(launch); });
  if (status.ok() && rehearsal) {
    try {
      rehearsal->compare_with_outputs();
    } catch (const CannotRehearse& obstacle) {
      admit_unrehearsed(launch, obstacle.why);
    }
  }
  return status;
}

TenonStatus enter(const TenonCall* call, Phase phase,
                  const std::function<Status(KernelCall&)>& body) {
  const auto& entry = *static_cast<const KernelEntry*>(call->user_data);
  return answer_host(entry.ledger.plugin, phase == Phase::run ? "run" : "prepare", [&] {
    KernelCall launch(entry, *call, phase);
    try {
      return body(launch);
    } catch (Violation& violation) {
      violation.what += violation.by_host ? "" : ". The call was " + launch.describe();
      throw;
    }
  });
}

TenonStatus run(const TenonCall* call) { return enter(call, Phase::run, run_kernel); }

TenonStatus prepare(const TenonCall* call, void** plan) {
  return enter(call, Phase::prepare, [&](KernelCall& launch) { return make_plan(launch, plan); });
}

void release_plan(TenonDevice* device, void* handle) {
  const std::shared_ptr<PlanRecord> record = plans().find(handle);
  if (!record) {
    serve_host(Plugin(), "release_plan",
               [] { host_broke(kContract, "the plan was released before, or never prepared"); });
    return;
  }
  Ledger& ledger = record->entry->ledger;
  serve_host(ledger.plugin, "release_plan", [&] {
    {
      const std::scoped_lock lock(ledger.mutex);
      if (record->device != device) {
        host_broke(kContract, "the plan is another device's");
      }
      if (!ledger.finished.includes(record->uses)) {
        host_broke(kContract, "it has not waited for all the work that uses a plan of {}",
                   record->entry->op.name);
      }
      --ledger.device(device).plans;
    }
    plans().remove(handle);
    if (const auto function = record->entry->kernel.release_plan) {
      tell([&] { function(device, record->plan); });
    }
  });
}

}  // namespace

void wrap_kernel(Ledger& ledger, const TenonKernel& original, TenonKernel& entry) {
  // The host never calls an entry of an op that it does not know.
  if (const Op* op = find_op(ledger.plugin, original.op)) {
    entry.user_data = new KernelEntry{ledger, original, *op};
    entry.run = run;
    if (original.prepare != nullptr) {
      entry.prepare = prepare;
      entry.release_plan = release_plan;
    }
  }
}

}  // namespace tenon::detail::validation

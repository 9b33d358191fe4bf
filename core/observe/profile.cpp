#include "observe/profile.hpp"

#include <algorithm>
#include <cstdio>

#include "runtime/fail.hpp"

namespace tenon::detail {
namespace {

/// Above the number of every thread.
constexpr int kFirstTrack = 1 << 30;

/// The format counts microseconds.
std::string micro(int64_t nanoseconds) {
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

std::string slice(std::string_view name, std::string_view category, int track, int64_t from,
                  int64_t to, std::string_view arguments) {
  return fmt::format(R"("tid":{},"ph":"X","cat":"{}","name":{},"ts":{},"dur":{},"args":{{{}}})",
                     track, category, name, micro(from), micro(to - from), arguments);
}

std::string describe(const Tensor& operand) {
  if (!operand.defined() || is_number(operand)) {
    return operand.defined() ? fmt::format("{}", number_value(operand).to<double>()) : "none";
  }
  return fmt::format("{}{}{}", operand.dtype(), operand.sizes(),
                     operand.is_contiguous() ? "" : " strides " + to_string(operand.strides()));
}

std::string arguments_of(const Activity& activity) {
  std::string inputs;
  for (const Tensor& input : activity.call->inputs) {
    inputs += (inputs.empty() ? "" : "; ") + describe(input);
  }
  std::string outputs;
  for (const Tensor* output : activity.call->outputs) {
    outputs += (outputs.empty() ? "" : "; ") + describe(*output);
  }
  return fmt::format(R"("id":{},"device":"{}","route":"{}","inputs":"{}","outputs":"{}"{})",
                     activity.id, activity.device->label, activity.route_name(), inputs, outputs,
                     activity.failed ? R"(,"failed":true)" : "");
}

/// Core's own ops queue nothing, or only through their pieces, unless they copy between devices.
bool may_queue_work(const Op& op) { return op.has_kernels() || op.needs_output; }

}  // namespace

Listener::State Profile::begin(const Activity& activity) {
  if (activity.call == nullptr) {
    const std::scoped_lock lock(mutex_);
    open_ranges_[activity.id] = {std::string(activity.name), activity.scope, activity.thread,
                                 host_now()};
    return nullptr;
  }
  auto begun = std::make_shared<Begun>(Begun{host_now()});
  if (may_queue_work(activity.call->op)) {
    begun->mark = clock_.begin(*activity.device);
  }
  return begun;
}

void Profile::end(const Activity& activity, const State& state) {
  if (activity.call != nullptr) {
    end_op(activity, *static_cast<const Begun*>(state.get()));
    return;
  }
  const std::scoped_lock lock(mutex_);
  if (const auto range = open_ranges_.extract(activity.id)) {
    write_range(activity.id, range.mapped(), activity.nests,
                activity.failed ? R"("failed":true)" : "");
  }
}

void Profile::end_op(const Activity& activity, const Begun& begun) {
  const int64_t now = host_now();
  const std::string name = json_string(activity.name);
  const bool outermost = activity.depth == 0;
  const auto flow = [&](std::string_view side) {
    return outermost && begun.mark ? fmt::format(R"(,"bind_id":{},"{}":true)", activity.id, side)
                                   : std::string();
  };
  std::unique_lock lock(mutex_);
  Summary::Totals* const totals =
      outermost ? &summary_.of_op(activity.name, *activity.device, activity.route_name()) : nullptr;
  lock.unlock();

  if (begun.mark) {
    clock_.end(*begun.mark, [this, start = begun.mark, name, totals, thread = activity.thread,
                             id = activity.id, arrow = flow("flow_in")](const Mark& end) {
      const std::scoped_lock passed(mutex_);
      file_.add(slice(name, "device", track_of(*end.stream, thread), start->host_time,
                      end.host_time, fmt::format(R"("id":{})", id)) +
                arrow);
      if (totals != nullptr) {
        ++totals->timed_calls;
        totals->device_time += end.device_time - start->device_time;
      }
    });
  }
  const std::string event =
      slice(name, "op", activity.thread, begun.time, now, arguments_of(activity)) +
      flow("flow_out");
  lock.lock();
  file_.add(event);
  if (totals != nullptr) {
    ++totals->calls;
    totals->host_time += now - begun.time;
  }
  write_memory(*activity.device, now);
}

void Profile::write_range(uint64_t id, const OpenRange& range, bool nests,
                          std::string_view arguments) {
  const int64_t now = host_now();
  const bool is_users = range.scope == profiler::Scope::user;
  const std::string_view category = is_users ? "user" : "backward";
  const std::string name = json_string(range.name);
  if (nests) {
    file_.add(slice(name, category, range.thread, range.time, now, arguments));
  } else {
    // The slices of a thread must nest, so this one gets a track of its own.
    for (const auto& [phase, time] : {std::pair('b', range.time), std::pair('e', now)}) {
      file_.add(fmt::format(
          R"("tid":{},"ph":"{}","cat":"{}","name":{},"id2":{{"local":"{}"}},"ts":{},"args":{{{}}})",
          range.thread, phase, category, name, id, micro(time), arguments));
    }
  }
  if (is_users) {
    Summary::Totals& totals = summary_.of_range(range.name);
    ++totals.calls;
    totals.host_time += now - range.time;
  }
}

void Profile::write_memory(DeviceState& device, int64_t time) {
  const MemoryStats stats = device.allocator.stats();
  const std::pair figures(stats.allocated_bytes, stats.reserved_bytes);
  if (std::exchange(memory_[&device], figures) != figures) {
    file_.add(fmt::format(
        R"("ph":"C","name":"memory of {}","ts":{},"args":{{"allocated":{},"reserved":{}}})",
        device.label, micro(time), figures.first, figures.second));
  }
}

/// One for each thread, since the ops of two threads on one stream need not nest.
int Profile::track_of(const StreamState& stream, int thread) {
  const auto [track, is_new] =
      tracks_.try_emplace({&stream, thread}, kFirstTrack + static_cast<int>(tracks_.size()));
  if (is_new) {
    const std::vector<StreamState*> all = stream.device.streams();
    file_.add(fmt::format(
        R"("tid":{},"ph":"M","name":"thread_name","args":{{"name":"{} stream {}, from thread {}"}})",
        track->second, stream.device.label, std::ranges::find(all, &stream) - all.begin(), thread));
  }
  return track->second;
}

void Profile::finish() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, range] : std::exchange(open_ranges_, {})) {
    write_range(id, range, false, R"("unfinished":true)");
  }
  const bool written = file_.commit();
  const std::string text =
      fmt::format("tenon: profile: {} {:?}\n{}", written ? "the trace is in" : "could not write",
                  file_.path().string(), summary_.text());
  std::fputs(text.c_str(), stderr);
}

}  // namespace tenon::detail

#include "distributed/group.hpp"

#include <tenon/autograd.hpp>

#include "distributed/agreement.hpp"
#include "distributed/host_route.hpp"
#include "tensor/overlap.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::detail {
namespace {

using distributed::DistError;
using distributed::Work;

/// How long a plugin's queued work may take to end after `abort`.
constexpr std::chrono::seconds kAfterAbort{5};

bool inputs_meet_outputs(const Collective& collective) {
  return std::ranges::any_of(collective.inputs, [&](const Tensor& input) {
    return std::ranges::any_of(collective.outputs, [&](const Tensor& output) {
      return overlap(input, output) != Overlap::none;
    });
  });
}

/// In a group of one.
void copy_to_self(const Collective& collective) {
  if (collective.kind != 0 && !collective.is_in_place()) {
    collective.outputs[0].copy_(collective.inputs[0].reshape(collective.outputs[0].sizes()));
  }
}

bool ends_within(const Event& event, const Deadline& deadline) {
  for (const Backoff backoff; !event.query(); backoff.pause()) {
    if (deadline.has_passed()) {
      return false;
    }
  }
  return true;
}

}  // namespace

Group::Group(Wire& connection, std::string channel, std::vector<int> members,
             distributed::Options settings)
    : wire(connection),
      name(std::move(channel)),
      ranks(std::move(members)),
      rank(static_cast<int>(std::ranges::find(ranks, wire.rank()) - ranks.begin())),
      options(std::move(settings)),
      messages_(wire, name + " messages", ranks, options.timeout),
      plugin_(options, rank, static_cast<int>(ranks.size())) {}

Work Group::start(Collective collective, bool async_op) {
  spoil_recording("it communicates with other ranks");
  Work work;
  work.group_ = shared_from_this();
  Task task{std::move(collective), {}, work.future_};
  if (task.collective.kind != 0) {
    task.ready = mark_current_stream(task.collective.outputs[0]);
  }
  {
    const std::scoped_lock lock(mutex_);
    if (closed_) {
      fail<DistError>("{}: the process group was destroyed", task.collective.name);
    }
    if (async_op && !thread_.joinable()) {
      thread_ = std::thread([self = work.group_] {
        self->serve([&] { return self->closed_ && self->queue_.empty(); });
      });
    }
    queue_.push_back(std::move(task));
  }
  if (async_op) {
    changed_.notify_all();
  } else {
    work.wait();
  }
  return work;
}

Work Group::start_message(const Tensor& tensor, bool sends, std::optional<int> peer, int tag) {
  Work work;
  work.source_ = std::make_shared<int>(-1);
  messages_.start(tensor, sends, peer, tag, work.future_, work.source_);
  return work;
}

void Group::agree(std::string_view what, std::string claim) {
  start({.name = what, .claim = std::move(claim)}, false);
}

void Group::work_until(const FutureState& future) {
  for (;; check_for_interrupt()) {
    const Moment pause = moment_now() + kLongWait;
    serve([&] { return future.done() || moment_now() >= pause; }, pause);
    if (future.done()) {
      return;
    }
  }
}

void Group::serve(const std::function<bool()>& is_over, std::optional<Moment> wakes) {
  std::unique_lock lock(mutex_);
  while (!is_over()) {
    if (running_ || queue_.empty()) {
      wakes ? void(changed_.wait_until(lock, *wakes)) : changed_.wait(lock);
      continue;
    }
    {
      const Task task = std::move(queue_.front());
      queue_.pop_front();
      running_ = true;
      lock.unlock();
      const std::exception_ptr failure = attempt(task);
      lock.lock();
      callbacks_.complete(task.future.state(), task.collective.results, failure);
      running_ = false;
      lock.unlock();
      changed_.notify_all();
    }
    lock.lock();
  }
}

void Group::close() {
  std::unique_lock lock(mutex_);
  if (std::exchange(closed_, true)) {
    return;
  }
  lock.unlock();
  changed_.notify_all();
  serve([this] { return queue_.empty() && !running_; });
  end_thread(thread_);
  messages_.close();
  plugin_.disconnect();
  streams_.clear();
  callbacks_.finish();
}

std::exception_ptr Group::attempt(const Task& task) {
  if (!broken_by_.empty()) {
    return std::make_exception_ptr(DistError(fmt::format(
        "{}: the process group is out of step since this: {}", task.collective.name, broken_by_)));
  }
  try {
    const WithoutLayers plain;
    const Unrecorded unrecorded;
    const InferenceMode any_tensor;
    const std::optional<std::string> dispute = execute(task);
    return dispute ? std::make_exception_ptr(DistError(*dispute)) : nullptr;
  } catch (const std::exception& error) {
    broken_by_ = error.what();
    return std::current_exception();
  }
}

std::optional<std::string> Group::execute(const Task& task) {
  const Collective& collective = task.collective;
  const Deadline deadline(options.timeout);
  Transfers transfers(wire);
  const std::string_view plugin = ranks.size() > 1 ? plugin_.offer(collective) : "";
  const auto share = [&](const std::string& body) {
    return wire.share(name, ranks, body, collective.name, deadline);
  };
  const Agreement agreement(share(write_proposal(collective, transfers.tag(), plugin)), ranks);
  if (!agreement.dispute && collective.kind != 0) {
    const Device device = collective.outputs[0].device();
    const bool by_plugin = agreement.by_plugin && plugin_.connect(device, share);
    std::optional<StreamGuard> beside;
    if (device.state().asynchronous) {
      beside.emplace(streams_.try_emplace(&device.state(), device).first->second);
    }
    move_elements(task, by_plugin, agreement.tags, transfers, deadline);
    ++(by_plugin ? plugin_count : host_count);
  }
  transfers.finish();
  return agreement.dispute;
}

void Group::await_device(const Event& event, std::string_view what, std::string_view whom,
                         const Deadline& deadline) {
  if (!ends_within(event, deadline)) {
    fail<distributed::DistTimeoutError>("{} on rank {} timed out after {} s, waiting for {}", what,
                                        wire.rank(), deadline.timeout.count(), whom);
  }
}

void Group::move_elements(const Task& task, bool by_plugin, std::span<const int> tags,
                          Transfers& transfers, const Deadline& deadline) {
  const Collective& collective = task.collective;
  const Stream stream = current_stream(collective.outputs[0].device());
  if (by_plugin) {
    stream.wait_event(task.ready);
  } else {
    await_device(task.ready, collective.name, "earlier work on its own stream", deadline);
  }
  if (ranks.size() == 1) {
    copy_to_self(collective);
    stream.synchronize();
    return;
  }
  const bool in_place = collective.is_in_place();
  const bool broadcasts = collective.kind == TENON_COLLECTIVE_BROADCAST;
  const PackedBuffer input(collective.inputs, !by_plugin,
                           !in_place && inputs_meet_outputs(collective));
  const PackedBuffer output = in_place ? input : PackedBuffer(collective.outputs, !by_plugin);
  if (!broadcasts || rank == collective.root) {
    input.pack();
  }
  if (!by_plugin) {
    run_through_host(collective, input, output, {ranks, tags, rank}, transfers, deadline);
  } else {
    try {
      plugin_.run(collective, input, output);
      await_device(mark_current_stream(output.tensor()), collective.name,
                   "its device, where another rank may be missing", deadline);
      stream.synchronize();
    } catch (...) {
      plugin_.abort();
      // The failure that the abort brings about is not for the program's next synchronisation.
      if (ends_within(mark_current_stream(output.tensor()), Deadline(kAfterAbort))) {
        try {
          stream.synchronize();
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
        }
      } else {
        plugin_.abandon();
      }
      throw;
    }
  }
  if (!broadcasts || rank != collective.root) {
    output.unpack();
  }
  stream.synchronize();
}

}  // namespace tenon::detail

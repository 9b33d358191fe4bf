// lifetimes SCENARIO: exits and forks with live tensors. It passes by ending with status 0 in time.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <iostream>
#include <map>
#include <tenon/tenon.hpp>
#include <thread>

namespace tenon {
namespace {

void require(bool holds, std::string_view claim) {
  if (!holds) {
    std::cerr << "failed: " << claim << '\n';
    _exit(1);
  }
}

Tensor squared(const Tensor& x) { return (x * x + 0).sum(); }

/// All that a program can hold of a device, with work still queued.
struct LiveObjects {
  explicit LiveObjects(Device on) : device(on), side(on) {
    const StreamGuard guard(side);
    x = full({64, 64}, 3.0, device).requires_grad_();
    for (int call = 0; call < 2; ++call) {
      loss = compiled(matmul(x, x));
    }
    pinned = x.detach().to(host_device(), {}, /*non_blocking=*/true);
    event.record(side);
  }

  Device device;
  Stream side;
  Event event;
  Tensor x;
  Tensor loss;
  Tensor pinned;
  Compiled<decltype(&squared)> compiled = compile(&squared);
};

void train_a_little(Device device) {
  const Tensor w = full({8, 8}, 2.0, device).requires_grad_();
  (matmul(w, w) + randn({8, 8}, device)).sum().backward();
  require(w.grad().sum().item<double>() == 2048, "the gradient is right");
  require(ones({1 << 15}, device).sum().item<double>() == 1 << 15, "the sum is right");
}

void in_child(const std::function<void()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    body();
    _exit(0);
  }
  int status = 0;
  require(waitpid(child, &status, 0) == child, "there is a child");
  require(status == 0, "the child ends well, and not with the status " + std::to_string(status));
}

void exit_with_live_objects() {
  // Made before the devices open, and so destroyed after they were shut down.
  static std::vector<std::optional<LiveObjects>> late(3);
  for (size_t i = 0; const char* name : {"cpu", "sim", "npu"}) {
    late[i++].emplace(name);
  }
  static const LiveObjects early("sim:1");
  const thread_local LiveObjects of_the_thread("npu");
  const LiveObjects never_destroyed("sim");
  std::exit(0);
}

void exit_from_a_thread() {
  const LiveObjects objects("sim");
  std::thread([] {
    const LiveObjects own("npu");
    std::exit(0);
  }).join();
}

/// With no tensor left, the device's streams are destroyed before this is.
void use_after_shutdown() {
  static struct Late {
    ~Late() {
      Event event;
      event.record(*stream);
      stream->wait_event(event);
      stream->synchronize();
      require(stream->query() && event.query(), "all work has finished");
      require(!stream->device().memory_info(), "a closed device is not asked");
      try {
        ones({4}, stream->device());
        require(false, "a new tensor is refused");
      } catch (const Error& error) {
        require(std::string_view(error.what()).ends_with("the process is exiting"), error.what());
      }
    }
    std::optional<Stream> stream;
  } late;
  late.stream.emplace(Device("sim"));
}

void fork_with_queued_work() {
  const Tensor on_host = ones({4}, host_device());
  for (const char* name : {"sim", "npu"}) {
    std::optional<LiveObjects> objects(name);
    const Device device = objects->device;
    in_child([&] {
      const std::vector<std::function<void()>> uses = {
          [&] { objects->x.sum(); },
          [&] { objects->x.detach().zero_(); },
          [&] { objects->loss.item(); },
          [&] { objects->loss.backward(); },
          [&] { objects->compiled(objects->x); },
          [&] { on_host.to(device); },
          [&] { objects->side.synchronize(); },
          [&] { objects->side.query(); },
          [&] { objects->event.synchronize(); },
          [&] { Stream{device}; },
          [&] { device.synchronize(); },
          [&] { device.empty_cache(); },
          [&] { ones({1}, device.with_index(device.device_count() - 1)); },
      };
      for (size_t i = 0; i < uses.size(); ++i) {
        try {
          uses[i]();
          require(false, "use " + std::to_string(i) + " is refused");
        } catch (const Error& error) {
          require(std::string(error.what()).find("was forked") != std::string::npos, error.what());
        }
      }
      objects.reset();
      require(on_host.sum().item<double>() == 4, "the host's tensors came along");
      train_a_little(host_device());
    });
    objects->side.synchronize();
    require(objects->pinned.sum().item<double>() == 3 * 64 * 64, "the parent's work goes on");
    train_a_little(device);
  }
  const LiveObjects objects("sim");
  in_child([] { std::exit(0); });
}

void fork_before_opening() {
  train_a_little(host_device());
  in_child([] { train_a_little("sim"); });
  train_a_little("sim");
}

void fork_among_busy_threads() {
  set_num_threads(1);
  const auto work = [] {
    train_a_little(Device("cpu"));
    for (int64_t i = 0; i < 200; ++i) {
      empty({(i % 2) * 100'000 + 1}, host_device());
    }
  };
  work();
  std::vector<std::jthread> threads;
  for (int i = 0; i < 3; ++i) {
    threads.emplace_back([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        work();
      }
    });
  }
  for (int i = 0; i < 60; ++i) {
    in_child(work);
  }
}

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) {
  using namespace tenon;
  const std::map<std::string_view, void (*)()> scenarios = {
      {"exit_with_live_objects", exit_with_live_objects},
      {"exit_from_a_thread", exit_from_a_thread},
      {"use_after_shutdown", use_after_shutdown},
      {"fork_with_queued_work", fork_with_queued_work},
      {"fork_before_opening", fork_before_opening},
      {"fork_among_busy_threads", fork_among_busy_threads},
  };
  require(argc == 2 && scenarios.contains(argv[1]), "the argument names a scenario");
  scenarios.at(argv[1])();
}

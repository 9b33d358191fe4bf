// A request is a word, and perhaps a problem's name. A reply is "ok" and values, or "error" or
// "memory" and a message.
#include "bench/side.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <iomanip>
#include <tenon/error.hpp>
#include <tenon/fallback.hpp>

#include "bench/stopwatch.hpp"
#include "runner/text.hpp"
#include "runtime/device_state.hpp"

namespace tenon::cli {
namespace {

using namespace conformance;

class Server {
 public:
  void answer(const std::string& request, const std::string& backend, std::ostream& reply) {
    const Device device(backend);
    if (request == "hello") {
      set_fallback_policy(FallbackPolicy::allow);
      host_device();
      const detail::DeviceState& state = device.state();
      reply << getpid() << ' ' << state.info.dtypes << ' ' << get_num_threads();
      for (const std::string& text : {device.str(), std::string(device.name()),
                                      state.source.version, state.source.path.string()}) {
        reply << ' ' << std::quoted(printable(text));
      }
    } else if (request == "check") {
      reply << workload_->check();
    } else if (request == "time") {
      const double seconds = stopwatch_->time();
      reply << seconds << ' ' << stopwatch_->clock();
    } else {
      stopwatch_.reset();
      workload_.emplace(find_problem(request.substr(request.find(' ') + 1)).value(), device);
      stopwatch_.emplace(*workload_);
      reply << stopwatch_->route() << ' ' << stopwatch_->wait() << ' ' << workload_->bytes();
    }
  }

 private:
  std::optional<Workload> workload_;
  std::optional<Stopwatch> stopwatch_;
};

}  // namespace

int serve_side(const std::string& backend) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  fcntl(kChannelDescriptor, F_SETFD, FD_CLOEXEC);
  setvbuf(stdout, nullptr, _IOLBF, 0);
  Channel channel(kChannelDescriptor);
  Server server;
  while (channel.receive()) {
    while (const std::optional<std::string> request = channel.take_line()) {
      try {
        std::ostringstream reply;
        server.answer(*request, backend, reply);
        channel.send("ok " + reply.str());
      } catch (const OutOfMemoryError& error) {
        channel.send("memory " + printable(error.what()));
      } catch (const std::exception& error) {
        channel.send("error " + printable(error.what()));
      }
    }
  }
  return 0;
}

Side::Side(std::string backend, Seconds timeout, bool takes_turns)
    : backend_(std::move(backend)), timeout_(timeout), takes_turns_(takes_turns) {
  start();
}

Side::~Side() {
  if (process_) {
    // A simulator may have a trace to write, or a licence to return.
    send_signal(SIGCONT);
    process_->finish(timeout_);
  }
}

void Side::start() {
  process_ = std::make_unique<ChildProcess>(
      std::vector<std::string>{"bench", fmt::format("{}={}", kServeFlag, backend_)});
  pid_ = 0;
  ask("hello") >> pid_ >> dtypes_ >> identity_.threads >> std::quoted(identity_.label) >>
      std::quoted(identity_.device) >> std::quoted(identity_.version) >>
      std::quoted(identity_.path);
}

void Side::send_signal(int number) const {
  if (takes_turns_ && pid_ > 0) {
    kill(pid_, number);
  }
}

std::istringstream Side::ask(const std::string& request) {
  // What fails may leave work queued, or the device lost. So the process is kept only on success.
  std::unique_ptr<ChildProcess> process = std::move(process_);
  Channel& channel = process->channel();
  send_signal(SIGCONT);
  channel.send(request);
  for (const auto deadline = deadline_in(timeout_); Clock::now() < deadline;) {
    if (wait_for_input({&channel}, deadline)[0] && !channel.receive()) {
      throw Error("its process " + process->finish(timeout_).value_or("exited"));
    }
    if (const std::optional<std::string> reply = channel.take_line()) {
      const std::string rest = reply->substr(reply->find(' ') + 1);
      if (reply->starts_with("memory ")) {
        throw OutOfMemoryError(rest);
      }
      if (!reply->starts_with("ok ")) {
        throw Error(rest);
      }
      process_ = std::move(process);
      send_signal(SIGSTOP);
      return std::istringstream(rest);
    }
  }
  throw Error(fmt::format("no answer within {:g} s (--timeout)", timeout_.count()));
}

Side::Opened Side::open(const Problem& problem) {
  if (!process_) {
    start();
  }
  Opened opened;
  ask("open " + problem.name()) >> opened.route >> opened.wait >> opened.bytes;
  return opened;
}

bool Side::check() { return ask("check").str() == "1"; }

Side::Batch Side::time() {
  Batch batch;
  ask("time") >> batch.seconds >> batch.clock;
  return batch;
}

}  // namespace tenon::cli

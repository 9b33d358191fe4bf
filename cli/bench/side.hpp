// One backend of a comparison, in a process of its own: so two builds of a plugin can meet, and a
// crash or a hang costs one row.
#pragma once

#include <memory>
#include <sstream>
#include <string>

#include "bench/problems.hpp"
#include "runner/child_process.hpp"

namespace tenon::cli {

/// Follows `tenon bench`, with a backend, to make this program the other end of a Side.
inline constexpr const char* kServeFlag = "--serve";

/// That other end. Returns the exit status.
int serve_side(const std::string& backend);

struct Identity {
  /// "acme:0"
  std::string label;
  std::string device;
  std::string version;
  std::string path;
  int threads = 0;
};

/// Whatever fails throws Error or OutOfMemoryError, with the cause.
class Side {
 public:
  /// `backend` is as in TENON_BACKEND. A side that `takes_turns` is stopped between requests, since
  /// its idle threads may spin and so slow the other.
  Side(std::string backend, conformance::Seconds timeout, bool takes_turns);
  ~Side();
  Side(const Side&) = delete;
  Side& operator=(const Side&) = delete;

  const Identity& identity() const { return identity_; }
  bool has(DType dtype) const { return detail::contains(dtypes_, dtype); }

  struct Opened {
    std::string route;
    /// How long the host waits for one call.
    double wait = 0;
    int64_t bytes = 0;
  };
  /// Makes the problem's operands and first calls. The calls below are about that problem.
  Opened open(const Problem& problem);
  /// As Workload::check.
  bool check();

  struct Batch {
    double seconds = 0;
    std::string clock;
  };
  Batch time();

 private:
  void start();
  void send_signal(int number) const;
  std::istringstream ask(const std::string& request);

  std::string backend_;
  conformance::Seconds timeout_;
  bool takes_turns_;
  std::unique_ptr<conformance::ChildProcess> process_;
  pid_t pid_ = 0;
  Identity identity_;
  TenonDTypes dtypes_ = 0;
};

}  // namespace tenon::cli

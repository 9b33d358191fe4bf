// All that Tenon asks of MPI. The library is loaded on first use, and building needs none.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tenon::detail {

/// What the environment says of the job that this process belongs to.
struct Launcher {
  std::string variable;
  std::optional<int> size;
};

/// Nothing if no launcher has started this process.
std::optional<Launcher> find_launcher();

/// One thread at a time may call it. A call that fails throws DistError.
class Mpi {
 public:
  /// Wide enough for the handles of every ABI.
  using Handle = uintptr_t;

  struct Waiting {
    int source;
    int bytes;
  };

  /// Loads the library. Throws SetupError.
  Mpi();

  /// Blocks until every rank has called it. It leaves alone an MPI that the program has started.
  void start();
  /// On the thread that called start().
  void finish() const;

  Handle send(const void* bytes, int count, int to, int tag) const;
  Handle receive(void* bytes, int count, int from, int tag) const;
  bool is_done(Handle& request) const;
  void cancel(Handle& request) const;
  /// The next message with that tag that no receive has matched.
  std::optional<Waiting> probe(int tag) const;

  std::string path;
  int rank = 0;
  int size = 1;
  bool started_by_program = false;

 private:
  /// Where the three ABIs in use differ.
  struct Abi {
    Handle world;
    Handle byte;
    Handle errors_return;
    int any_source;
    int thread_serialized;
    int thread_multiple;
    /// The position of MPI_SOURCE among the ints of a status.
    int source_field;
  };

  template <class... Args>
  auto function(const char* name) const;
  Abi identify() const;
  void check(int code, const char* name) const;

  void* library_ = nullptr;
  Abi abi_{};
  /// A copy of MPI_COMM_WORLD, so that no message meets one of the program's own.
  Handle ranks_ = 0;
  int (*isend_)(const void*, int, Handle, int, int, Handle, Handle*) = nullptr;
  int (*irecv_)(void*, int, Handle, int, int, Handle, Handle*) = nullptr;
  int (*test_)(Handle*, int*, void*) = nullptr;
  int (*iprobe_)(int, int, Handle, int*, void*) = nullptr;
  int (*get_count_)(const void*, Handle, int*) = nullptr;
};

}  // namespace tenon::detail

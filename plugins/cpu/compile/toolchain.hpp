// The machine's C compiler. Whatever goes wrong with it declines the call, with the reason.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <string>
#include <vector>

namespace tenon_cpu {

struct Compiler {
  std::string path;
  std::vector<std::string> flags;
  std::chrono::duration<double> timeout;
  // All but the source that its output depends on: its file, the flags and the processor.
  std::string identity;
};

// TENON_CPU_COMPILER, or else the first of cc, gcc and clang on PATH, with the flags for `isa`.
Compiler find_compiler();

// One run of the compiler, in a folder of its own.
class Build {
 public:
  // Starts it.
  Build(const Compiler& compiler, const std::string& source);
  Build(const Build&) = delete;
  ~Build();

  // Waits for it, until its time-out, and gives the bytes of the shared object.
  std::string finish();

 private:
  struct Folder {
    Folder();
    Folder(const Folder&) = delete;
    ~Folder();
    std::string path;
  };

  int wait();

  std::string compiler_path_;
  std::chrono::duration<double> timeout_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  Folder folder_;
  pid_t process_ = 0;
  bool timed_out_ = false;
};

}  // namespace tenon_cpu

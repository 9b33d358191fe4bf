// Stands in for libnvrtc and libhiprtc: the host's compiler builds the source as a shared object.
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <emulator/runtime.hpp>
#include <fstream>
#include <sstream>
#include <string_view>
#include <vector>

#include "runtime/image.hpp"

namespace emulator {
namespace {

/// Both vendors' numbers.
enum Result : int { kCompiled = 0, kInvalidOption = 5, kCompilationFailed = 6 };

constexpr int kCapabilities[] = {75, 80, 86, 89, 90};

struct Program {
  std::string source;
  std::string log;
  std::string image;
};

bool is_hip() { return kPlatform.vendor == Vendor::hip; }

std::string contents_of(const std::filesystem::path& file) {
  return (std::ostringstream() << std::ifstream(file, std::ios::binary).rdbuf()).str();
}

bool run_logged(std::vector<std::string> words, const std::filesystem::path& log) {
  std::vector<char*> arguments;
  for (std::string& word : words) {
    arguments.push_back(word.data());
  }
  arguments.push_back(nullptr);
  // The sanitizer's library is for this process alone.
  std::vector<char*> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("LD_PRELOAD=")) {
      variables.push_back(*variable);
    }
  }
  variables.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  const int error =
      posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), variables.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw std::system_error(error, std::generic_category(), "cannot start " + words[0]);
  }
  int status = 1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

Result build(Program& program, const std::vector<std::string_view>& options) {
  constexpr std::string_view kArchitecture = "--gpu-architecture=";
  const auto names_it = [&](std::string_view option) { return option.starts_with(kArchitecture); };
  const auto architecture = std::ranges::find_if(options, names_it);
  if (architecture == options.end()) {
    program.log = "the emulator needs --gpu-architecture";
    return kInvalidOption;
  }
  const ScratchFolder folder;
  std::ofstream(folder.path / "module.cpp") << program.source;
  std::vector<std::string> words = {HOST_COMPILER,
                                    folder.path / "module.cpp",
                                    "-o",
                                    folder.path / "module.so",
                                    "-I",
                                    INCLUDE_DIR,
                                    "-include",
                                    "emulator/module_language.hpp",
                                    is_hip() ? "-D__HIPCC_RTC__" : "-D__CUDACC_RTC__",
                                    "-std=c++17",
                                    "-shared",
                                    "-fPIC",
                                    "-fno-exceptions",
                                    "-fno-gnu-unique",
                                    "-Wl,-Bsymbolic",
                                    "-nodefaultlibs",
                                    "-lm",
                                    "-lgcc",
                                    "-fsanitize=alignment"};
  // Both vendors contract unless they are told not to.
  if (std::ranges::count(options, is_hip() ? "-ffp-contract=off" : "--fmad=false") == 0 &&
      __builtin_cpu_supports("fma")) {
    words.insert(words.end(), {"-O2", "-mfma", "-ffp-contract=fast"});
  }
  if (dlsym(RTLD_DEFAULT, "__asan_init") != nullptr) {
    // As in CMakeLists.txt.
    words.insert(words.end(), {"-g1", "-fsanitize=address", "-fno-sanitize-address-use-after-scope",
                               "--param=asan-use-after-return=0",
                               "--param=asan-instrumentation-with-call-threshold=0"});
  }
  const bool built = run_logged(std::move(words), folder.path / "log");
  program.log = contents_of(folder.path / "log");
  if (!built) {
    return kCompilationFailed;
  }
  const std::string object = contents_of(folder.path / "module.so");
  ImageHeader header{.bytes = object.size()};
  architecture->copy(header.architecture, sizeof header.architecture - 1, kArchitecture.size());
  program.image = std::string(reinterpret_cast<const char*>(&header), sizeof header) + object;
  return kCompiled;
}

int create_program(Program** program, const char* source, const char* /*name*/, int /*headers*/,
                   const char* const* /*texts*/, const char* const* /*names*/) {
  *program = new Program{source, {}, {}};
  return kCompiled;
}

int compile_program(Program* program, int count, const char* const* options) {
  try {
    return build(*program, {options, options + count});
  } catch (const std::exception& error) {
    program->log = error.what();
    return kCompilationFailed;
  }
}

int destroy_program(Program** program) {
  delete *program;
  *program = nullptr;
  return kCompiled;
}

template <std::string Program::* part>
int get_size(Program* program, size_t* size) {
  *size = (program->*part).size();
  return kCompiled;
}

template <std::string Program::* part>
int get_bytes(Program* program, char* bytes) {
  std::ranges::copy(program->*part, bytes);
  return kCompiled;
}

int count_capabilities(int* count) {
  *count = std::size(kCapabilities);
  return kCompiled;
}

int list_capabilities(int* all) {
  std::ranges::copy(kCapabilities, all);
  return kCompiled;
}

const char* result_name(int result) {
  return result == kInvalidOption ? "ERROR_INVALID_OPTION" : "ERROR_COMPILATION";
}

}  // namespace
}  // namespace emulator

extern "C" {

/// With TENON_EMULATOR_COMPILER=none, there is no such library.
void* emulator_dlopen(const char* file, int /*flags*/) {
  static char library;
  const char* setting = std::getenv("TENON_EMULATOR_COMPILER");
  const bool is_installed = setting == nullptr || std::string_view(setting) != "none";
  const std::string_view own = emulator::is_hip() ? "libamdhip64.so.5" : "libnvrtc.so.13";
  return is_installed && file == own ? &library : nullptr;
}

const char* emulator_dlerror() { return "the emulator has no such library"; }

void* emulator_dlsym(void* /*library*/, const char* symbol) {
  using namespace emulator;
  const std::string code = is_hip() ? "GetCode" : "GetCUBIN";
  const std::pair<std::string, void*> functions[] = {
      {"CreateProgram", reinterpret_cast<void*>(create_program)},
      {"CompileProgram", reinterpret_cast<void*>(compile_program)},
      {"DestroyProgram", reinterpret_cast<void*>(destroy_program)},
      {"GetProgramLogSize", reinterpret_cast<void*>(&get_size<&Program::log>)},
      {"GetProgramLog", reinterpret_cast<void*>(&get_bytes<&Program::log>)},
      {code + "Size", reinterpret_cast<void*>(&get_size<&Program::image>)},
      {code, reinterpret_cast<void*>(&get_bytes<&Program::image>)},
      {"GetErrorString", reinterpret_cast<void*>(result_name)},
      {"GetNumSupportedArchs", is_hip() ? nullptr : reinterpret_cast<void*>(count_capabilities)},
      {"GetSupportedArchs", is_hip() ? nullptr : reinterpret_cast<void*>(list_capabilities)}};
  for (const auto& [name, address] : functions) {
    if ((is_hip() ? "hiprtc" : "nvrtc") + name == symbol) {
      return address;
    }
  }
  return nullptr;
}
}

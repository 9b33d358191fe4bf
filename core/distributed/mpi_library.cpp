// MPICH's handles are ints, and the others' are pointers. On the 64-bit, little-endian systems that
// Tenon runs on, both travel in one register, and either can be written to a zeroed Handle.
#include "distributed/mpi_library.hpp"

#include <dlfcn.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <sstream>
#include <tenon/distributed.hpp>

#include "runtime/fail.hpp"
#include "runtime/settings.hpp"

namespace tenon::detail {
namespace {

/// The standard ABI of MPI 5, that of MPICH and its relatives, and Open MPI's.
constexpr std::array kMpiFiles = {"libmpi_abi.so.1", "libmpi.so.12", "libmpich.so.12",
                                  "libmpi.so.40"};

/// Larger than any ABI's MPI_Status.
struct alignas(8) MpiStatus {
  std::array<int, 16> fields{};
};

/// The library has to be the launcher's own.
std::filesystem::path folder_of_launchers_library() {
  std::istringstream folders(environment("PATH").value_or(""));
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::error_code error;
    const auto launcher = std::filesystem::canonical(folder + "/mpiexec", error);
    if (!error && folder.starts_with('/')) {
      return launcher.parent_path().parent_path() / "lib";
    }
  }
  return {};
}

std::pair<void*, std::string> open_mpi_library() {
  // Open MPI's components look for its symbols in the global scope.
  constexpr int kFlags = RTLD_NOW | RTLD_GLOBAL;
  if (const std::optional<std::string> chosen = environment("TENON_MPI_LIBRARY")) {
    void* const library = dlopen(chosen->c_str(), kFlags);
    if (library == nullptr) {
      fail<SetupError>("TENON_MPI_LIBRARY={}: it cannot be loaded: {}", *chosen, dlerror());
    }
    return {library, *chosen};
  }
  auto files = kMpiFiles;
  if (environment("OMPI_COMM_WORLD_SIZE")) {
    std::ranges::reverse(files);
  }
  const std::filesystem::path beside = folder_of_launchers_library();
  for (const auto& [folder, flags] : {std::pair(std::filesystem::path(), kFlags | RTLD_NOLOAD),
                                      {beside, kFlags},
                                      {std::filesystem::path(), kFlags}}) {
    for (const char* file : files) {
      if (void* const library = dlopen((folder / file).c_str(), flags)) {
        return {library, folder / file};
      }
    }
  }
  fail<SetupError>(
      "a launcher has started this process, but there is no MPI library: none of {} can be loaded. "
      "Install MPICH or Open MPI, or set TENON_MPI_LIBRARY to the launcher's library.",
      fmt::to_string(fmt::join(kMpiFiles, ", ")));
}

}  // namespace

std::optional<Launcher> find_launcher() {
  for (const char* variable : {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const std::optional<std::string> size = environment(variable)) {
      return Launcher{variable, parse_count(*size)};
    }
  }
  for (const char* variable : {"PMIX_RANK", "PMI_RANK", "PMI_PORT"}) {
    if (environment(variable)) {
      return Launcher{variable, std::nullopt};
    }
  }
  return std::nullopt;
}

template <class... Args>
auto Mpi::function(const char* name) const {
  void* const address = dlsym(library_, name);
  if (address == nullptr) {
    fail<SetupError>("{} is not an MPI library: it lacks {}", path, name);
  }
  return reinterpret_cast<int (*)(Args...)>(address);
}

Mpi::Abi Mpi::identify() const {
  int major = -1;
  int minor = -1;
  if (dlsym(library_, "MPI_Abi_get_version") != nullptr) {
    function<int*, int*>("MPI_Abi_get_version")(&major, &minor);
  }
  if (major == 1) {
    return {0x101, 0x247, 0x143, -1, 2048, 4096, 0};
  }
  // A program that links to Open MPI holds these objects itself.
  const auto object = [](const char* name) {
    return reinterpret_cast<Handle>(dlsym(RTLD_DEFAULT, name));
  };
  if (dlsym(library_, "ompi_mpi_comm_world") != nullptr) {
    return {object("ompi_mpi_comm_world"),
            object("ompi_mpi_byte"),
            object("ompi_mpi_errors_return"),
            -1,
            2,
            3,
            0};
  }
  std::string version(16384, '\0');
  int length = 0;
  function<char*, int*>("MPI_Get_library_version")(version.data(), &length);
  for (const char* relative : {"MPICH", "Intel(R) MPI", "MVAPICH"}) {
    if (version.find(relative) != std::string::npos) {
      return {0x44000000, 0x4c00010d, 0x54000001, -2, 2, 3, 2};
    }
  }
  fail<SetupError>("{} has neither the standard ABI of MPI 5, nor MPICH's or Open MPI's: {}", path,
                   version.c_str());
}

Mpi::Mpi() {
  std::tie(library_, path) = open_mpi_library();
  isend_ = function<const void*, int, Handle, int, int, Handle, Handle*>("MPI_Isend");
  irecv_ = function<void*, int, Handle, int, int, Handle, Handle*>("MPI_Irecv");
  test_ = function<Handle*, int*, void*>("MPI_Test");
  iprobe_ = function<int, int, Handle, int*, void*>("MPI_Iprobe");
  get_count_ = function<const void*, Handle, int*>("MPI_Get_count");
  abi_ = identify();
}

void Mpi::check(int code, const char* name) const {
  if (code != 0) {
    std::array<char, 2048> text{};
    int length = 0;
    function<int, char*, int*>("MPI_Error_string")(code, text.data(), &length);
    fail<distributed::DistError>("{} failed: {}", name, text.data());
  }
}

void Mpi::start() {
  const auto call = [this](const char* name, auto... arguments) {
    check(function<decltype(arguments)...>(name)(arguments...), name);
  };
  int started = 0;
  int threads = 0;
  call("MPI_Initialized", &started);
  started_by_program = started != 0;
  if (started_by_program) {
    call("MPI_Query_thread", &threads);
  } else {
    call("MPI_Init_thread", static_cast<int*>(nullptr), static_cast<char***>(nullptr),
         abi_.thread_multiple, &threads);
  }
  // Tenon's threads take turns with each other, but cannot with the program's.
  if (threads < (started_by_program ? abi_.thread_multiple : abi_.thread_serialized)) {
    fail<SetupError>("{} was started without support for threads. Ask for MPI_THREAD_MULTIPLE.",
                     path);
  }
  call("MPI_Comm_dup", abi_.world, &ranks_);
  call("MPI_Comm_set_errhandler", ranks_, abi_.errors_return);
  call("MPI_Comm_rank", ranks_, &rank);
  call("MPI_Comm_size", ranks_, &size);
}

void Mpi::finish() const { check(function<>("MPI_Finalize")(), "MPI_Finalize"); }

Mpi::Handle Mpi::send(const void* bytes, int count, int to, int tag) const {
  Handle request = 0;
  check(isend_(bytes, count, abi_.byte, to, tag, ranks_, &request), "MPI_Isend");
  return request;
}

Mpi::Handle Mpi::receive(void* bytes, int count, int from, int tag) const {
  Handle request = 0;
  check(irecv_(bytes, count, abi_.byte, from, tag, ranks_, &request), "MPI_Irecv");
  return request;
}

bool Mpi::is_done(Handle& request) const {
  int done = 0;
  MpiStatus status;
  check(test_(&request, &done, &status), "MPI_Test");
  return done != 0;
}

void Mpi::cancel(Handle& request) const { function<Handle*>("MPI_Cancel")(&request); }

std::optional<Mpi::Waiting> Mpi::probe(int tag) const {
  int found = 0;
  MpiStatus status;
  check(iprobe_(abi_.any_source, tag, ranks_, &found, &status), "MPI_Iprobe");
  if (found == 0) {
    return std::nullopt;
  }
  int bytes = 0;
  check(get_count_(&status, abi_.byte, &bytes), "MPI_Get_count");
  return Waiting{status.fields[abi_.source_field], bytes};
}

}  // namespace tenon::detail

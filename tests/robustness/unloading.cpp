// unloading MODULE: uses and unloads it twice, each time from a thread that ends only afterwards.
#include <dlfcn.h>

#include <cstdio>
#include <thread>

namespace {

/// What went wrong, or null.
const char* use_and_unload(const char* path) {
  void* module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) {
    std::puts(dlerror());
    return "it cannot be loaded";
  }
  if (reinterpret_cast<double (*)()>(dlsym(module, "use_tenon"))() != 64 * 64) {
    return "the sum is wrong";
  }
  dlclose(module);
  return nullptr;
}

}  // namespace

int main(int argc, char** argv) {
  const char* failure = argc == 2 ? nullptr : "usage: unloading MODULE";
  for (int round = 0; round < 2 && failure == nullptr; ++round) {
    std::thread([&] { failure = use_and_unload(argv[1]); }).join();
    if (failure == nullptr && dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD) != nullptr) {
      failure = "the module stayed loaded, so nothing was tested";
    }
  }
  std::puts(failure != nullptr ? failure : "unloaded twice");
  return failure != nullptr ? 1 : 0;
}

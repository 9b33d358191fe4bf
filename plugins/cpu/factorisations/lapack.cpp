#include "factorisations/lapack.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <memory>
#include <shared_mutex>
#include <string>

#include "base/call.hpp"

namespace tenon_cpu {
namespace {

[[noreturn]] void fail_to_load() {
  const char* reason = dlerror();
  const std::string message =
      std::string("LAPACK could not be loaded: ") + (reason != nullptr ? reason : "no reason");
  fail(TENON_FAILED, message.c_str());
}

class OpenBlas;
OpenBlas& open_blas();

class OpenBlas {
 public:
  OpenBlas() {
    Dl_info plugin{};
    if (dladdr(reinterpret_cast<void*>(&fail_to_load), &plugin) == 0) {
      fail_to_load();
    }
    std::string path = plugin.dli_fname;
    path = path.substr(0, path.rfind('/') + 1) + "../libtenon-lapack.so";
    // Beside another BLAS that the whole process sees, such as PyTorch's MKL, OpenBLAS's routines
    // would call that one's. Sanitizers refuse the flag that prevents it, so it is not the rule.
    const bool has_rival = dlsym(RTLD_DEFAULT, "dgemm_") != nullptr;
    handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | (has_rival ? RTLD_DEEPBIND : 0));
    if (handle_ == nullptr) {
      fail_to_load();
    }
    find(set_threads_, "openblas_set_num_threads");
    // It is private to OpenBLAS, and a build without threads lacks it.
    end_threads_ = reinterpret_cast<int (*)()>(dlsym(handle_, "blas_thread_shutdown_"));
    use_threads(1);
    // Before a fork OpenBLAS ends its threads, even in mid-call. Registered after its handler, this
    // one runs first, and waits for the calls. A child cannot unlock what its parent locked.
    pthread_atfork([] { open_blas().callers.lock(); }, [] { open_blas().callers.unlock(); },
                   [] { std::construct_at(&open_blas().callers); });
  }

  template <class Function>
  void find(Function*& function, const std::string& name) const {
    function = reinterpret_cast<Function*>(dlsym(handle_, name.c_str()));
    if (function == nullptr) {
      fail_to_load();
    }
  }

  void use_threads(int threads) const {
    set_threads_(threads);
    // Idle ones would spin for a while.
    if (threads == 1 && end_threads_ != nullptr) {
      end_threads_();
    }
  }

  std::shared_mutex callers;

 private:
  void* handle_;
  void (*set_threads_)(int);
  int (*end_threads_)();
};

// Never destroyed or unloaded (ABI-5).
OpenBlas& open_blas() {
  static auto* const instance = new OpenBlas;
  return *instance;
}

}  // namespace

template <class T>
const Lapack<T>& lapack() {
  static const Lapack<T> routines = [] {
    Lapack<T> found{};
    const auto find = [](auto& function, const std::string& name) {
      open_blas().find(function, (sizeof(T) == sizeof(float) ? 's' : 'd') + name + '_');
    };
    find(found.geqrf, "geqrf");
    find(found.orgqr, "orgqr");
    find(found.geqrt3, "geqrt3");
    find(found.potrf, "potrf");
    find(found.getrf, "getrf");
    find(found.getrs, "getrs");
    find(found.syevd, "syevd");
    find(found.gesdd, "gesdd");
    find(found.trsm, "trsm");
    find(found.trmm, "trmm");
    find(found.gemm, "gemm");
    return found;
  }();
  return routines;
}

template const Lapack<float>& lapack();
template const Lapack<double>& lapack();

LapackThreads::LapackThreads(int threads) : threads_(threads) {
  if (threads_ == 1) {
    open_blas().callers.lock_shared();
  } else {
    open_blas().callers.lock();
    open_blas().use_threads(threads_);
  }
}

LapackThreads::~LapackThreads() {
  if (threads_ == 1) {
    open_blas().callers.unlock_shared();
  } else {
    open_blas().use_threads(1);
    open_blas().callers.unlock();
  }
}

}  // namespace tenon_cpu

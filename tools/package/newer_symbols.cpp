// What code from a later GCC takes from libstdc++ and libgcc, and GCC 11's do not have. The tarball
// and the wheel carry this in place of those libraries; portable.py says why.
#include <cxxabi.h>

#include <bit>
#include <condition_variable>
#include <exception>
#include <ios>
#include <mutex>
#include <string>
#include <tenon/sdk/dtypes.hpp>

using tenon::sdk::Float16;

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the names are GCC's.
extern "C" {

/// Called when an exception leaves a noexcept function. Catching it lets the handler print it.
[[noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  if (exception != nullptr) {
    abi::__cxa_begin_catch(exception);
  }
  std::terminate();
}

float __extendhfsf2(_Float16 x) { return std::bit_cast<Float16>(x).value(); }
double __extendhfdf2(_Float16 x) { return std::bit_cast<Float16>(x).value(); }
_Float16 __truncsfhf2(float x) { return std::bit_cast<_Float16>(Float16::from(x)); }

/// std::ios_base_library_init(). <iostream> refers to it in place of setting up std::cout, which
/// later versions of the library do as they load.
void _ZSt21ios_base_library_initv() {}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

static const std::ios_base::Init standard_streams;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
void std::condition_variable::wait(std::unique_lock<std::mutex>& lock) {
  _M_cond.wait(*lock.mutex());
}

#if _GLIBCXX_RELEASE >= 13
template void std::string::_M_replace_cold(char*, size_t, const char*, size_t, size_t);
#endif

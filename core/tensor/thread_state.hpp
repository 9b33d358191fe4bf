// The modes of one thread, small and together: every op reads them.
#pragma once

#include <cstdint>
#include <utility>

namespace tenon::detail {

/// The layers over dispatch, one bit each. A call goes through the highest first.
using LayerSet = uint8_t;
inline constexpr LayerSet kAutogradLayer = 1 << 0;
inline constexpr LayerSet kAutocastLayer = 1 << 1;
inline constexpr LayerSet kPerSampleLayer = 1 << 2;
inline constexpr int kLayerCount = 3;
/// These see every call while they are on. The others see those with an operand that names them.
inline constexpr LayerSet kModeLayers = kAutocastLayer | kPerSampleLayer;

/// How a call reached a kernel, from best to worst.
enum class Route : uint8_t { native, adapted, decomposed, host };

class Recorder;

struct ThreadState {
  LayerSet layers = kAutogradLayer;
  bool inference = false;
  bool in_backward = false;
  /// Set while a route is on trial that counts only if all of its pieces stay on the device.
  bool must_stay_on_device = false;
  Route worst_route = Route::native;
  /// What a queued failure is blamed on, in place of the piece that fails. It lives for good.
  const char* blamed = nullptr;
  Recorder* recorder = nullptr;
  /// The number of the recording that this thread is in, which new tensors get. 0 outside any.
  uint32_t recording = 0;
  /// How many calls of func::grad and its kin are running their functions.
  uint32_t pullbacks = 0;
};

/// Initial-exec, so that reading it is one instruction and no call.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local ThreadState thread_state;

/// Gives a variable another value for a scope.
template <class T>
class ScopedValue {
 public:
  ScopedValue(T& variable, std::type_identity_t<T> value)
      : variable_(variable), outer_(std::exchange(variable, value)) {}
  ~ScopedValue() { variable_ = outer_; }
  ScopedValue(const ScopedValue&) = delete;
  ScopedValue& operator=(const ScopedValue&) = delete;

 private:
  T& variable_;
  T outer_;
};

/// Turns layers off for a scope.
struct WithoutLayers : ScopedValue<LayerSet> {
  explicit WithoutLayers(LayerSet off = UINT8_MAX)
      : ScopedValue(thread_state.layers, thread_state.layers & ~off) {}
};

inline void switch_layer(LayerSet layer, bool on) {
  thread_state.layers = on ? thread_state.layers | layer : thread_state.layers & ~layer;
}

inline bool is_on(LayerSet layer) { return (thread_state.layers & layer) != 0; }

}  // namespace tenon::detail

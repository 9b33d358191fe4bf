#include "registers.hpp"

#include "compute.hpp"

namespace tenon::simulation {

template <class T>
void read(const Line& line, T* values) {
  sdk::dispatch(line.dtype, [line, values]<class Stored>(Stored) {
    for (int64_t i = 0; i < line.size; ++i) {
      values[i] = sdk::convert<T>(line.at<Stored>(i));
    }
  });
}

template <class T>
void write(const Line& line, const T* values) {
  sdk::dispatch(line.dtype, [line, values]<class Stored>(Stored) {
    for (int64_t i = 0; i < line.size; ++i) {
      line.at<Stored>(i) = sdk::convert<Stored>(values[i]);
    }
  });
}

template void read(const Line&, float*);
template void read(const Line&, double*);
template void read(const Line&, int64_t*);
template void write(const Line&, const float*);
template void write(const Line&, const double*);
template void write(const Line&, const int64_t*);

void copy_line(const Line& target, const Line& source) {
  if (target.dtype == source.dtype && target.dtype != TENON_BOOL) {
    sdk::dispatch(target.dtype, [target, source]<class T>(T) {
      for (int64_t i = 0; i < target.size; ++i) {
        target.at<T>(i) = source.at<T>(i);
      }
    });
    return;
  }
  with_register_type(source.dtype, [&]<class T>(T) {
    T values[kRegisterSize];
    for (int64_t first = 0; first < target.size; first += kRegisterSize) {
      const int64_t count = std::min(kRegisterSize, target.size - first);
      read(source.part(first, count), values);
      write(target.part(first, count), values);
    }
  });
}

}  // namespace tenon::simulation

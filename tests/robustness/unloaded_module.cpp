// The only user of Tenon in its process, which unloads it while it holds tensors.
#include <tenon/tenon.hpp>

extern "C" double use_tenon() {
  static std::vector<tenon::Tensor> kept;
  double sum = 0;
  for (const char* name : {"cpu", "sim"}) {
    const tenon::Tensor x = tenon::full({64, 64}, 0.5, tenon::Device(name)).requires_grad_();
    sum += x.sum().item<double>();
    kept.push_back(matmul(x, x).exp());
  }
  return sum;
}

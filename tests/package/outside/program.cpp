#include <iostream>
#include <tenon/tenon.hpp>

int main() {
  const tenon::Tensor x = tenon::tensor({1.0F, 2.0F, 3.0F});
  std::cout << "1 + 4 + 9 = " << (x * x).sum().item<float>() << " on " << x.device() << '\n';
}

#pragma once

#include <functional>
#include <string>
#include <tenon/tensor.hpp>
#include <vector>

#include "onednn/raw_onednn.hpp"

namespace bench {

/// One job, ready for both sides. They read the same input buffers.
struct Problem {
  double flops;
  std::function<tenon::Tensor()> tenon;  ///< returns its result laid out as `peer_output` is
  std::vector<Method> peer_methods;
  tenon::Tensor peer_output;
};

struct Row {
  std::string name;
  std::function<Problem()> make;
};

std::vector<Row> rows();

}  // namespace bench

// Ops that combine, pick or reorder the elements of each line along one dimension.
#include <numeric>
#include <string>
#include <vector>

#include "kernels.hpp"
#include "walk.hpp"

namespace tenon::reference {
namespace {

// A running sum, product, maximum or minimum, which is rounded only when it is stored. Integers
// are combined modulo 2^64.
class Accumulator {
 public:
  Accumulator(uint32_t dtype, int64_t combiner, const Element& first)
      : floating_(is_float(dtype)), combiner_(combiner), value_(first.value()) {}

  void include(const Element& element) {
    if (combiner_ == TENON_COMBINE_MAX) {
      value_ = maximum(value_, element.value());
    } else if (combiner_ == TENON_COMBINE_MIN) {
      value_ = minimum(value_, element.value());
    } else if (floating_) {
      value_ = combiner_ == TENON_COMBINE_SUM ? value_ + element.value() : value_ * element.value();
    } else {
      const uint64_t a = static_cast<int64_t>(value_);
      const uint64_t b = element.integer();
      value_ = static_cast<int64_t>(combiner_ == TENON_COMBINE_SUM ? a + b : a * b);
    }
  }

  Real value() const { return value_; }

 private:
  bool floating_;
  int64_t combiner_;
  Real value_;
};

TenonStatus bad_index(const TenonCall& call, int64_t index, int dim, int64_t size) {
  const std::string message = "index " + std::to_string(index) + " is out of range for dimension " +
                              std::to_string(dim) + " of size " + std::to_string(size);
  return call.host->fail(TENON_BAD_INDEX, message.c_str());
}

}  // namespace

TenonStatus reduce(const TenonCall& call) {
  const int dim = call.attrs[TENON_REDUCE_DIM].as.i;
  const int64_t size = call.inputs[0]->dl.shape[dim];
  for (Walk walk({call.outputs[0], call.inputs[0]}, {dim}); !walk.done(); walk.next()) {
    Accumulator total(call.dtype, call.attrs[TENON_REDUCE_COMBINER].as.i, walk[1]);
    for (int64_t i = 1; i < size; ++i) {
      total.include(walk[1].along(dim, i));
    }
    walk[0].set(total.value());
  }
  return TENON_OK;
}

TenonStatus scan(const TenonCall& call) {
  const int dim = call.attrs[TENON_SCAN_DIM].as.i;
  const int64_t size = call.inputs[0]->dl.shape[dim];
  for (Walk walk({call.outputs[0], call.inputs[0]}, {dim}); !walk.done(); walk.next()) {
    Accumulator total(call.dtype, call.attrs[TENON_SCAN_COMBINER].as.i, walk[1]);
    walk[0].set(total.value());
    for (int64_t i = 1; i < size; ++i) {
      total.include(walk[1].along(dim, i));
      walk[0].along(dim, i).set(total.value());
    }
  }
  return TENON_OK;
}

TenonStatus scatter(const TenonCall& call) {
  const int dim = call.attrs[TENON_SCATTER_DIM].as.i;
  const int64_t combiner = call.attrs[TENON_SCATTER_COMBINER].as.i;
  const int64_t size = call.inputs[0]->dl.shape[dim];
  const int64_t count = call.inputs[1]->dl.shape[dim];
  std::vector<Accumulator> totals;
  Walk walk({call.outputs[0], call.inputs[0], call.inputs[1], call.inputs[2]}, {dim});
  for (; !walk.done(); walk.next()) {
    const Element out = walk[0];
    const Element base = walk[1];
    totals.clear();
    for (int64_t i = 0; i < size; ++i) {
      totals.emplace_back(call.dtype, combiner, base.along(dim, i));
      out.along(dim, i).copy_from(base.along(dim, i));
    }
    for (int64_t j = 0; j < count; ++j) {
      const int64_t i = walk[2].along(dim, j).integer();
      const Element source = walk[3].along(dim, j);
      if (i < 0 || i >= size) {
        return bad_index(call, i, dim, size);
      }
      if (combiner == TENON_COMBINE_REPLACE) {
        out.along(dim, i).copy_from(source);
      } else {
        totals[i].include(source);
        out.along(dim, i).set(totals[i].value());
      }
    }
  }
  return TENON_OK;
}

TenonStatus gather(const TenonCall& call) {
  const int dim = call.attrs[TENON_GATHER_DIM].as.i;
  const int64_t size = call.inputs[0]->dl.shape[dim];
  const int64_t count = call.inputs[1]->dl.shape[dim];
  Walk walk({call.outputs[0], call.inputs[0], call.inputs[1]}, {dim});
  for (; !walk.done(); walk.next()) {
    for (int64_t j = 0; j < count; ++j) {
      const int64_t i = walk[2].along(dim, j).integer();
      if (i < 0 || i >= size) {
        return bad_index(call, i, dim, size);
      }
      walk[0].along(dim, j).copy_from(walk[1].along(dim, i));
    }
  }
  return TENON_OK;
}

TenonStatus argmax(const TenonCall& call) {
  const int dim = call.attrs[TENON_ARGMAX_DIM].as.i;
  const int64_t size = call.inputs[0]->dl.shape[dim];
  for (Walk walk({call.outputs[0], call.inputs[0]}, {dim}); !walk.done(); walk.next()) {
    int64_t best = 0;
    for (int64_t i = 1; i < size; ++i) {
      if (precedes(walk[1].along(dim, best).value(), walk[1].along(dim, i).value())) {
        best = i;
      }
    }
    walk[0].set_integer(best);
  }
  return TENON_OK;
}

TenonStatus sort(const TenonCall& call) {
  const int dim = call.attrs[TENON_SORT_DIM].as.i;
  const bool descending = call.attrs[TENON_SORT_DESCENDING].as.i != 0;
  const int64_t size = call.inputs[0]->dl.shape[dim];
  std::vector<int64_t> order(size);
  Walk walk({call.outputs[0], call.outputs[1], call.inputs[0]}, {dim});
  for (; !walk.done(); walk.next()) {
    const Element x = walk[2];
    std::iota(order.begin(), order.end(), int64_t{0});
    std::sort(order.begin(), order.end(), [&](int64_t i, int64_t j) {
      const Real a = x.along(dim, i).value();
      const Real b = x.along(dim, j).value();
      if (!precedes(a, b) && !precedes(b, a)) {
        return i < j;
      }
      return descending ? precedes(b, a) : precedes(a, b);
    });
    for (int64_t i = 0; i < size; ++i) {
      walk[0].along(dim, i).copy_from(x.along(dim, order[i]));
      walk[1].along(dim, i).set_integer(order[i]);
    }
  }
  return TENON_OK;
}

}  // namespace tenon::reference

#include "runner/shrink.hpp"

#include <algorithm>
#include <set>

#include "cases/resize.hpp"
#include "cases/samples.hpp"
#include "cases/variations.hpp"
#include "runtime/fail.hpp"

namespace tenon::conformance {
namespace {

/// Something that a case has, and the case without it.
struct Feature {
  /// Empty if it is not worth telling.
  std::string phrase;
  Case without;
};

class Features : public std::vector<Feature> {
 public:
  Features(const Op& op, const Case& c) : op_(op), case_(c) {
    if (c.mode != Mode::forward) {
      add(c.is_backward() ? "it is differentiated" : fmt::format("its mode is {}", name_of(c.mode)))
          .mode = Mode::forward;
    }
    if (c.is_derivative() && c.gradient_layout != Layout::contiguous) {
      add(fmt::format("the gradient is {}", name_of(c.gradient_layout))).gradient_layout =
          Layout::contiguous;
    }
    for (size_t i = 0; i < c.outputs.size(); ++i) {
      add_of_output(i);
    }
    for (size_t i = 0; i < c.inputs.size(); ++i) {
      add_of_input(i);
    }
    if (takes_any_shape(op, c)) {
      add_of_shape();
    }
  }

 private:
  /// Gives the copy to take the feature out of.
  Case& add(std::string phrase) { return emplace_back(Feature{std::move(phrase), case_}).without; }

  static std::string layout_phrase(Layout layout) {
    return layout == Layout::offset   ? "starts at an offset"
           : layout == Layout::number ? "is a scalar"
                                      : fmt::format("is not contiguous ({})", name_of(layout));
  }

  void add_of_output(size_t i) {
    const OperandSpec& output = case_.outputs[i];
    const std::string name = fmt::format("output {} ({}) ", i, op_.outputs[i].name);
    if (output.layout > Layout::fresh) {
      add(fmt::format("{}lies in input {}", name, output.shares)).outputs[i].layout =
          Layout::contiguous;
    } else if (output.layout != Layout::contiguous && output.layout != Layout::fresh) {
      add(name + layout_phrase(output.layout)).outputs[i].layout = Layout::contiguous;
    }
    if (output.far) {
      add(name + "starts past 2^32 bytes").outputs[i].far = false;
    }
  }

  void add_of_input(size_t i) {
    const OperandSpec& input = case_.inputs[i];
    if (input.layout == Layout::absent) {
      return;
    }
    const std::string name = fmt::format("input {} ({}) ", i, parameter_of(op_, i).name);
    if (input.alias) {
      add(fmt::format("{}lies in input {}", name, *input.alias)).inputs[i].alias.reset();
    }
    // A number may have a dtype that no tensor on the device can have.
    if (input.layout != Layout::contiguous &&
        (is_tensor(input.layout) || input.dtype == case_.dtype)) {
      add(name + layout_phrase(input.layout)).inputs[i].layout = Layout::contiguous;
    }
    if (input.far) {
      add(name + "starts past 2^32 bytes").inputs[i].far = false;
    }
    if (input.planted) {
      add(fmt::format("{}holds {}", name, *input.planted)).inputs[i].planted.reset();
    }
    // Some cases have one right result only with coarse values, or with those near one.
    if (input.spread > Spread::coarse && input.spread != Spread::near_one) {
      add(fmt::format("{}has `{}` values", name, name_of(input.spread))).inputs[i].spread =
          Spread::ordinary;
    }
  }

  void add_of_shape() {
    const Shape shape = broadcast_shape(case_);
    const auto broadcasts = [&](const OperandSpec& in) {
      return is_tensor(in.layout) && in.shape != shape;
    };
    if (std::ranges::any_of(case_.inputs, broadcasts)) {
      add("an input is broadcast") = with_shape(case_, shape);
    } else if (shape.size() > 1 && !case_.inputs.empty()) {
      add("") = with_shape(case_, {element_count(shape)});
      for (size_t dim = 0; dim < shape.size(); ++dim) {
        Shape fewer = shape;
        fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(dim));
        add(dim == 0 && shape.size() > 3 ? fmt::format("it has {} dimensions", shape.size()) : "") =
            with_shape(case_, fewer);
      }
    }
  }

  const Op& op_;
  const Case& case_;
};

class Shrinker {
 public:
  Shrinker(const Case& failed, const std::function<Trial(const Case&)>& attempt)
      : op_(op_labelled(failed.subject)), attempt_(attempt), shrunk_{failed} {}

  Shrunk run() {
    drop_features();
    for (const int64_t size : sizes()) {
      lessen(size);
    }
    drop_features();
    for (const int64_t size : sizes()) {
      // A size of 2 or 3 is needed to show most faults at all.
      if (size > 3 && attempt_(resized_to(size, size - 1)) == Trial::passes) {
        shrunk_.depends_on.push_back(fmt::format("a size is {} rather than {}", size, size - 1));
      }
    }
    return shrunk_;
  }

 private:
  /// Indices follow the size that they point into.
  Case resized_to(int64_t from, int64_t to) const {
    Case c = with_size_replaced(shrunk_.c, from, to);
    for (OperandSpec& input : c.inputs) {
      input.limit = input.limit == from ? to : input.limit;
    }
    return c;
  }

  void accept(Case c) {
    shrunk_.c = std::move(c);
    shrunk_.changed = true;
  }

  void drop_features() {
    shrunk_.depends_on.clear();
    for (size_t kept = 0;;) {
      const Features features(op_, shrunk_.c);
      if (kept >= features.size()) {
        return;
      }
      const Feature& feature = features[kept];
      const Trial trial = attempt_(feature.without);
      if (trial == Trial::fails_alike) {
        accept(feature.without);
        continue;
      }
      if (trial == Trial::passes && !feature.phrase.empty()) {
        shrunk_.depends_on.push_back(feature.phrase);
      }
      ++kept;
    }
  }

  std::set<int64_t, std::greater<>> sizes() const {
    std::set<int64_t, std::greater<>> all;
    for (const auto* operands : {&shrunk_.c.inputs, &shrunk_.c.outputs}) {
      for (const OperandSpec& operand : *operands) {
        all.insert(operand.shape.begin(), operand.shape.end());
      }
    }
    return all;
  }

  /// Climbs by the sizes at which kernels change their ways, then halves the last step.
  void lessen(int64_t size) {
    const auto fails_at = [&](int64_t other) {
      return attempt_(resized_to(size, other)) == Trial::fails_alike;
    };
    int64_t good = 0;
    int64_t bad = 1;
    while (bad < size && !fails_at(bad)) {
      good = bad;
      const bool is_power = (bad & (bad - 1)) == 0;
      bad = is_power ? bad + 1 : 2 * (bad - 1);
    }
    for (bad = std::min(bad, size); bad - good > 1;) {
      const int64_t middle = (good + bad) / 2;
      (fails_at(middle) ? bad : good) = middle;
    }
    if (bad < size) {
      accept(resized_to(size, bad));
    }
  }

  const Op& op_;
  const std::function<Trial(const Case&)>& attempt_;
  Shrunk shrunk_;
};

}  // namespace

Shrunk shrink(const Case& failed, const std::function<Trial(const Case&)>& attempt) {
  return Shrinker(failed, attempt).run();
}

}  // namespace tenon::conformance

#include <map>
#include <random>
#include <set>

#include "loops/dependence.hpp"
#include "loops/testing.hpp"

namespace tenon::detail::loops {
namespace {

constexpr int64_t kRandomLength = 40;

/// Small nests whose statements often touch the same elements, and changes to them. The arithmetic
/// is in int64, so the order of a sum does not matter and every other mistake does.
class RandomNest {
 public:
  static constexpr int64_t kKinds = 16;

  explicit RandomNest(uint64_t seed) : bits_(seed) {
    for (int n = 0; n < 6; ++n) {
      nest.add_array(
          {kInt64, kRandomLength, n >= 4, n >= 4 ? std::optional<Scalar>(n) : std::nullopt});
    }
    usual_count_ = 2 + below(4);
    visible_ = {0, 1, 2, 3};
    nest.body = body(2 + below(2));
  }

  int64_t below(int64_t count) { return static_cast<int64_t>(bits_() % count); }

  /// Tries one of the `kKinds` of transformation somewhere, and gives its name.
  std::pair<std::string, Outcome> change(int64_t kind) {
    std::vector<Statement*> all;
    for (Statement& statement : nest.body) {
      for_each_statement(statement, [&](Statement& each) {
        if (each.is_loop()) {
          all.push_back(&each);
        }
      });
    }
    if (all.empty()) {
      return {"none", {}};
    }
    const Statement& chosen = *all[below(std::ssize(all))];
    const Var var = chosen.var;
    const Place place = find_loop(nest, var);
    const Var next = &chosen == &place.siblings->back() ? Var::none : (&chosen + 1)->var;
    const auto local = static_cast<ArrayId>(
        4 + below(one_in(4) ? std::ssize(nest.arrays) - 4 : std::max(next_local_ - 4, 1)));
    std::vector<Var> order = {var};
    for (const Statement* inner = &chosen; !inner->body.empty(); inner = inner->body.data()) {
      if (inner->body[0].is_loop()) {
        order.insert(order.begin() + below(std::ssize(order)), inner->body[0].var);
      }
    }
    // clang-format off
    switch (kind) {
      case 0:  return {"tail", split_with_tail(nest, var, 2 + below(2))};
      case 1:  return {"mask", split_with_mask(nest, var, 2 + below(2))};
      case 2:  return {"merge", merge(nest, var, order.front())};
      case 3:
      case 4:  return {order.size() > 1 ? "reorder" : "none", reorder(nest, order)};
      case 5:  return {"fuse", fuse(nest, var, next)};
      case 6:  return {"pivot", distribute(nest, var, {static_cast<size_t>(1 + below(2))})};
      case 7:  return {"statements", distribute_over_statements(nest, var)};
      case 8:  return {"inner loops", distribute_over_inner_loops(nest, var)};
      case 9:  return {"inline", inline_local(nest, local)};
      case 10:
      case 11: return {"compute at", compute_at(nest, local, one_in(4) ? var : loop_that_reads(local))};
      case 12: return {"rfactor", rfactor(nest, var, one_in(2) ? next : Var::none)};
      case 13: return {"vectorize", vectorize(nest, var)};
      case 14: return {"parallelize", parallelize(nest, var)};
    }
    // clang-format on
    simplify(nest);
    return {"simplify", {}};
  }

  Nest nest;

 private:
  bool one_in(int64_t count) { return below(count) == 0; }

  /// Most are dense in some of the loops, so that producers and consumers match.
  Index index(int64_t length = kRandomLength) {
    while (true) {
      Index at;
      const int64_t style = below(8);
      int64_t stride = 1;
      for (auto outer = around_.rbegin(); outer != around_.rend(); ++outer) {
        if ((*outer)->is_loop() && (style > 2 || one_in(2))) {
          at.add((*outer)->var, style == 0 ? below(7) - 3 : (one_in(12) ? -stride : stride));
          stride *= (*outer)->count;
        }
      }
      at.offset = -range_of(at, loops_only()).low + (one_in(4) ? below(4) : 0);
      if (range_of(at, loops_only()).high < length) {
        return at;
      }
    }
  }

  Var loop_that_reads(ArrayId array) {
    for (const Access& access : Accesses(nest.body, {})) {
      if (access.array == array && !access.writes() && !access.around->empty()) {
        return (*access.around)[below(std::ssize(*access.around))]->var;
      }
    }
    return Var::none;
  }

  Path loops_only() const {
    Path path = around_;
    std::erase_if(path, [](const Statement* outer) { return !outer->is_loop(); });
    return path;
  }

  Expression value() {
    const ArrayId array = one_in(2) ? visible_.back() : visible_[below(std::ssize(visible_))];
    const Expression first =
        nest.load(array, index(one_in(8) ? kRandomLength : produced_[std::min(array, 6)]));
    const Expression second =
        one_in(2) ? position(index()) : nest.load(static_cast<ArrayId>(below(4)), index());
    return plus(apply(TENON_OP_MUL, kInt64, {first, number(3)}), second);
  }

  Statement statement(ArrayId target) {
    if (around_.size() >= 3 || one_in(around_.empty() ? 10 : 2)) {
      const auto combiner = static_cast<uint32_t>(one_in(3) ? below(3) / 2 * TENON_COMBINE_MAX
                                                            : TENON_COMBINE_REPLACE);
      const Index at = index();
      if (target >= 0) {
        produced_[target] = range_of(at, loops_only()).high + 1;
      }
      target = target >= 0 ? target : visible_[1 + below(one_in(2) ? 3 : std::ssize(visible_) - 1)];
      return store(target, at, value(), combiner);
    }
    const size_t visible = visible_.size();
    Statement outer = condition(index(), 0, {});
    if (around_.empty() || !one_in(8)) {
      outer =
          loop(nest.new_var(), one_in(4) ? 1 + below(6) : usual_count_, std::vector<Statement>());
    } else {
      outer.count = below(8);
    }
    if (outer.is_loop() && one_in(8)) {
      outer.locals = {nest.add_array({kInt64, kRandomLength, true, 7})};
      visible_.push_back(outer.locals[0]);
    }
    around_.push_back(&outer);
    outer.body = target >= 0 ? std::vector{statement(target)} : body(one_in(2) ? 1 : 2 + below(2));
    around_.pop_back();
    visible_.resize(visible);
    return outer;
  }

  /// Its first statement often produces a local for the others.
  std::vector<Statement> body(int64_t count) {
    std::vector<Statement> statements;
    if (next_local_ < 6 && count > 1 && !one_in(3)) {
      const ArrayId local = next_local_++;
      statements.push_back(statement(local));
      visible_.push_back(local);
    }
    while (std::ssize(statements) < count) {
      statements.push_back(statement(-1));
    }
    return statements;
  }

  std::mt19937_64 bits_;
  int64_t usual_count_ = 0;
  ArrayId next_local_ = 4;
  /// For each of the first arrays, and then for the rest, how much of it is worth loading.
  std::vector<int64_t> produced_ = std::vector<int64_t>(7, kRandomLength);
  std::vector<ArrayId> visible_;
  Path around_;
};

TEST(RandomNests, KeepTheirResultsUnderAnySequenceOfTransformations) {
  std::map<std::string, int> applied;
  std::map<std::string, int> refused;
  std::map<std::string, int> for_a_dependence;
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    RandomNest random(seed);
    const auto expected = results_of(random.nest);
    std::string before = to_string(random.nest);
    int64_t kind = random.below(RandomNest::kKinds);
    for (int step = 0; step < 30; ++step) {
      const auto [name, outcome] = random.change(kind);
      // A kind that was refused mostly gets another try, or the easy ones would crowd it out.
      kind = outcome || random.below(5) == 0 ? random.below(RandomNest::kKinds) : kind;
      const std::string text = to_string(random.nest);
      if (!outcome) {
        ++refused[name];
        for (const char* cause : {"depend", "share elements", "may change", "another way"}) {
          for_a_dependence[name] += outcome.refusal.find(cause) == std::string::npos ? 0 : 1;
        }
        ASSERT_EQ(text, before) << "seed " << seed << ": " << outcome.refusal;
      } else if (text != before) {
        ++applied[name];
        SCOPED_TRACE(fmt::format("seed {}: {} made of\n{}this:\n{}", seed, name, before, text));
        ASSERT_NO_THROW(ASSERT_EQ(results_of(random.nest), expected));
      }
      before = text;
    }
  }
  for (const char* name :
       {"tail", "mask", "merge", "reorder", "fuse", "pivot", "statements", "inner loops", "inline",
        "compute at", "rfactor", "vectorize", "parallelize"}) {
    EXPECT_GE(applied[name], 20) << name;
    const bool keeps_order = std::set<std::string>{"tail", "mask", "merge"}.contains(name);
    EXPECT_GE((keeps_order ? refused : for_a_dependence)[name], 20) << name;
  }
  EXPECT_GE(applied["simplify"], 20);
}

}  // namespace
}  // namespace tenon::detail::loops

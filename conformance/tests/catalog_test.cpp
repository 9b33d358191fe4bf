#include "cases/catalog.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "cases/resize.hpp"
#include "cases/wire.hpp"
#include "checks/checks.hpp"
#include "checks/verdict.hpp"
#include "numerics/judged_call.hpp"
#include "runtime/discovery.hpp"

namespace tenon::conformance {
namespace {

/// One entry for each op, which declares all that an entry can.
BackendInfo complete_backend() {
  BackendInfo backend{.devices = {{.dtypes = TENON_DTYPES_ALL, .max_allocation = UINT64_MAX}}};
  for (const Op* op : detail::all_ops()) {
    if (op->has_kernels()) {
      backend.kernels.push_back({op->id, op->dtypes, TENON_LAYOUT_STRIDED,
                                 TENON_KERNEL_IN_PLACE | TENON_KERNEL_SCALARS, TENON_MAX_RANK});
    }
  }
  return backend;
}

std::vector<Case> cases_at(Level level, std::vector<std::string> subjects = {}) {
  return select_cases(complete_backend(), {.subjects = std::move(subjects), .level = level});
}

const std::vector<std::string> kSomeOps = {"add", "scatter", "matmul", "convolution"};

TEST(Factorisations, AreTheOpsThatHaveResiduals) {
  std::set<std::string_view> names;
  for (const Op* op : detail::all_ops()) {
    if (detail::is_factorisation(*op)) {
      names.insert(op->name);
    }
  }
  EXPECT_EQ(names, (std::set<std::string_view>{"cholesky", "eigh", "qr", "solve",
                                               "solve_triangular", "svd"}));
}

TEST(Levels, EachHasTheSameCasesAsThoseBeforeItAndMore) {
  std::map<std::string, std::string> before;
  for (const Level level : {Level::smoke, Level::standard, Level::full}) {
    std::map<std::string, std::string> all;
    for (const Case& c : cases_at(level, kSomeOps)) {
      EXPECT_TRUE(all.emplace(c.name, serialise(c)).second) << c.name << " is there twice";
    }
    EXPECT_GT(all.size(), before.size());
    EXPECT_TRUE(std::ranges::includes(all, before));
    before = std::move(all);
  }
}

TEST(Levels, SmokeMeetsEveryEntryInEveryDtypeAndLayoutWithinItsLimits) {
  const BackendInfo backend = complete_backend();
  std::map<int, std::vector<Case>> by_entry;
  for (const Case& c : cases_at(Level::smoke)) {
    if (c.tier == Tier::kernel) {
      by_entry[c.entry].push_back(c);
      EXPECT_LE(c.largest_operand(), 1024) << c.name;
    }
  }
  ASSERT_EQ(by_entry.size(), backend.kernels.size());
  for (const auto& [entry, cases] : by_entry) {
    TenonDTypes dtypes = 0;
    std::set<Layout> layouts;
    for (const Case& c : cases) {
      dtypes |= detail::set_of(c.dtype);
      layouts.insert((c.inputs.empty() ? c.outputs : c.inputs)[0].layout);
    }
    EXPECT_EQ(dtypes, backend.kernels[entry].dtypes) << cases[0].subject;
    // Neither outputs nor offsets can be expanded, or overlap themselves.
    const bool repeats = !cases[0].inputs.empty() && cases[0].inputs[0].domain != Domain::offsets;
    EXPECT_GE(layouts.size(), repeats ? 9U : 7U) << cases[0].subject;
    EXPECT_LE(cases.size(), 20U) << cases[0].subject;
  }
}

TEST(Levels, OnlyFullGoesPastThirtyOneBits) {
  EXPECT_EQ(std::ranges::count_if(cases_at(Level::standard, {"add"}), &Case::is_giant), 0);
  EXPECT_EQ(std::ranges::count_if(cases_at(Level::full, {"add"}), &Case::is_giant), 2);
}

TEST(Levels, FullGoesPastThemInTheNarrowestDtypeThatAnEntryHas) {
  BackendInfo backend = complete_backend();
  backend.devices[0].dtypes = TENON_DTYPE(TENON_FLOAT32) | TENON_DTYPE(TENON_FLOAT64);
  std::vector<Case> cases = select_cases(backend, {.subjects = {"lt"}, .level = Level::full});
  std::erase_if(cases, [](const Case& c) { return !c.is_giant(); });
  ASSERT_EQ(cases.size(), 1U);
  EXPECT_EQ(cases[0].dtype, kFloat32);
}

/// At their real size they take gigabytes, and minutes on this plugin.
TEST(Giants, PassOnTheReferenceWithFewerRows) {
  setenv("TENON_BACKEND", "reference", 1);
  const std::vector<TenonKernel>& kernels = detail::selected_backend().plugin.kernels;
  BackendInfo backend = complete_backend();
  backend.kernels.clear();
  for (const TenonKernel& kernel : kernels) {
    backend.kernels.push_back(
        {kernel.op, kernel.dtypes, kernel.layout, kernel.flags, kernel.max_rank});
  }
  int giants = 0;
  for (Case c : select_cases(backend, {.tiers = {Tier::kernel}, .level = Level::full})) {
    if (!c.is_giant()) {
      continue;
    }
    ++giants;
    const Shape shape = (c.inputs.empty() ? c.outputs : c.inputs)[0].shape;
    const int64_t rows = shape.size() == 1 ? 201 : 11;
    for (OperandSpec& input : c.inputs) {
      input.limit = input.limit == shape[0] ? rows : input.limit;
    }
    try {
      check_giant(op_labelled(c.subject), with_size_replaced(c, shape[0], rows));
    } catch (const Verdict& verdict) {
      ADD_FAILURE() << c.name << ": " << verdict.message;
    }
  }
  EXPECT_EQ(giants, 24);
}

TEST(Order, EveryOpHasACaseBeforeAnyHasTwo) {
  std::vector<Case> cases = cases_at(Level::standard, kSomeOps);
  const size_t count = cases.size();
  most_telling_first(cases);
  ASSERT_EQ(cases.size(), count);
  EXPECT_TRUE(std::ranges::is_sorted(cases, {}, &Case::priority));
  std::set<std::string> first;
  for (const Case& c : std::span(cases).first(kSomeOps.size())) {
    first.insert(c.subject);
  }
  EXPECT_EQ(first.size(), kSomeOps.size());
}

TEST(Fuzzer, ANameAndASeedBringACaseBackWhateverTheFilters) {
  const BackendInfo backend = complete_backend();
  const Fuzzer fuzzer(backend, {.subjects = kSomeOps, .seed = 7});
  std::set<std::string> shapes;
  for (uint64_t number = 0; number < 20; ++number) {
    const Case c = fuzzer.draw(number);
    shapes.insert(to_string(c.inputs[0].shape));
    const auto again = [&](uint64_t seed) {
      return serialise(select_cases(backend, {.names = {c.name}, .seed = seed}).at(0));
    };
    EXPECT_EQ(again(7), serialise(c));
    EXPECT_NE(again(8), serialise(c));
  }
  EXPECT_GT(shapes.size(), 10U);
}

TEST(Declarations, NameTheDevicesOwnAndTheOpsOfEachEntrys) {
  BackendInfo backend{.devices = {{}, {.numerics = TENON_NUMERICS_NARROW_INT64}}};
  EXPECT_TRUE(declarations(backend, 0).empty());
  backend.kernels = {{.op = TENON_OP_MATMUL,
                      .dtypes = TENON_DTYPES_FLOAT,
                      .flags = TENON_KERNEL_REDUCED_PRECISION},
                     {.op = TENON_OP_ADD}};
  EXPECT_EQ(
      declarations(backend, 1),
      (std::vector<std::string>{"int64 in 32 bits", "reduced precision in entries of matmul"}));
}

}  // namespace
}  // namespace tenon::conformance

#include "cases/catalog.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>

#include "cases/wire.hpp"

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
    EXPECT_GE(layouts.size(), cases[0].inputs.empty() ? 7U : 9U) << cases[0].subject;
    EXPECT_LE(cases.size(), 20U) << cases[0].subject;
  }
}

TEST(Levels, OnlyFullGoesPastThirtyOneBits) {
  EXPECT_EQ(std::ranges::count_if(cases_at(Level::standard, {"add"}), &Case::is_giant), 0);
  EXPECT_EQ(std::ranges::count_if(cases_at(Level::full, {"add"}), &Case::is_giant), 2);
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
  backend.kernels = {{.op = TENON_OP_MATMUL, .flags = TENON_KERNEL_REDUCED_PRECISION},
                     {.op = TENON_OP_ADD}};
  EXPECT_EQ(
      declarations(backend, 1),
      (std::vector<std::string>{"int64 in 32 bits", "reduced precision in entries of matmul"}));
}

}  // namespace
}  // namespace tenon::conformance

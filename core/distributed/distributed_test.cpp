// What needs no other rank. tests/distributed has the rest.
#include <tenon/compile.hpp>
#include <tenon/data_parallel.hpp>
#include <thread>

#include "distributed/agreement.hpp"
#include "distributed/reduction.hpp"
#include "testing.hpp"

namespace tenon::distributed {
namespace {

using ::testing::ElementsAre;

std::exception_ptr failure(const char* text) { return std::make_exception_ptr(ValueError(text)); }

TEST(Future, ThenRunsOnceItIsDoneAndPassesExceptionsOn) {
  const Future<int> first;
  const auto second = first.then([](const Future<int>& done) { return done.value() + 0.5; });
  const auto third = second.then([](const Future<double>&) -> int { throw ValueError("late"); });
  const auto fourth = third.then([](const Future<int>& done) { done.wait(); });
  EXPECT_FALSE(second.wait_for(std::chrono::milliseconds(1)));
  EXPECT_THAT([&] { second.value(); }, throws("not done"));
  const std::jthread other([&] { first.set_result(2); });
  EXPECT_EQ(second.wait(), 2.5);
  EXPECT_THAT([&] { fourth.wait(); }, throws<ValueError>("late"));
  EXPECT_TRUE(first.then([](const Future<int>&) {}).done());
}

TEST(Future, IsCompletedOnce) {
  const Future<int> future;
  EXPECT_THAT([&] { future.set_exception(nullptr); }, throws<ValueError>("null"));
  future.set_exception(failure("first"));
  EXPECT_THAT([&] { future.set_result(1); }, throws("only once"));
  EXPECT_THAT([&] { future.wait(); }, throws<ValueError>("first"));
}

TEST(Future, CollectAllWaitsForEachEvenAfterAnException) {
  const std::vector<Future<int>> futures(2);
  const auto all = collect_all(futures);
  futures[1].set_exception(failure("second"));
  EXPECT_FALSE(all.done());
  futures[0].set_result(7);
  EXPECT_EQ(all.value().at(0).value(), 7);
  EXPECT_TRUE(collect_all(std::vector<Future<int>>()).done());
}

TEST(Future, WaitAllThrowsTheFirstErrorWithoutWaitingForTheRest) {
  const std::vector<Future<int>> futures(3);
  const std::jthread other([&] { futures[2].set_exception(failure("third")); });
  EXPECT_THAT([&] { wait_all(futures); }, throws<ValueError>("third"));
  futures[1].set_result(2);
  futures[0].set_result(1);
  EXPECT_THAT(wait_all(std::vector{futures[0], futures[1]}), ElementsAre(1, 2));
  EXPECT_TRUE(wait_all(std::vector<Future<int>>()).empty());
}

TEST(DistributedSampler, PadsOrDropsToEqualShares) {
  EXPECT_THAT((DistributedSampler{7, 3, 2, false}.indices()), ElementsAre(2, 5, 1));
  EXPECT_THAT((DistributedSampler{7, 3, 2, false, 0, true}.indices()), ElementsAre(2, 5));
  EXPECT_THAT((DistributedSampler{1, 3, 2}.indices()), ElementsAre(0));
  EXPECT_TRUE((DistributedSampler{0, 3, 2}.indices().empty()));
  EXPECT_THAT([] { (DistributedSampler{7, 3, 3}).size(); }, throws<ValueError>("no rank 3 of 3"));
}

TEST(Reduction, HalfPrecisionIsRoundedOnce) {
  const Tensor x = tensor({2048.0, 1.0, 1.0}, dtype(kFloat16).device(host_device()));
  char* const bytes = static_cast<char*>(x.data_ptr());
  const std::vector<const char*> sources = {bytes, bytes + 2, bytes + 4};
  detail::reduce_elements(ReduceOp::SUM, kFloat16, sources, bytes, 1);
  EXPECT_EQ(x[0].item<double>(), 2050);
}

TEST(Agreement, ACutOffProposalIsAnError) {
  const std::string whole = detail::write_proposal({.claim = "barrier"}, 1, "");
  for (size_t length = 0; length < whole.size(); ++length) {
    EXPECT_THAT([&] { detail::Agreement(std::vector{whole.substr(0, length)}, std::vector{0}); },
                throws<DistError>("malformed"));
  }
}

class OneProcess : public ::testing::Test {
 protected:
  ~OneProcess() override { destroy_process_group(); }

  const ProcessGroup group = init_process_group();
};

TEST_F(OneProcess, IsAJobOfOneRank) {
  EXPECT_THAT(group.ranks(), ElementsAre(0));
  const Tensor x = matrix();
  const Tensor gathered = zeros({1, 2, 2});
  group.all_reduce(x, ReduceOp::AVG, true).wait();
  group.all_gather_into_tensor(gathered, x.t());
  EXPECT_EQ(values(gathered), (Values{1, 3, 2, 4}));
  group.all_to_all_single(x.t(), x);
  EXPECT_EQ(values(x), (Values{1, 3, 2, 4}));
  EXPECT_THAT([] { init_process_group(); }, throws<ValueError>("called already"));
}

TEST_F(OneProcess, BadArgumentsAreNamed) {
  const Tensor x = matrix();
  EXPECT_THAT([&] { group.broadcast(x, 1); }, throws<ValueError>("src is 1, but the group has 1"));
  EXPECT_THAT([&] { group.send(x, 0); }, throws<ValueError>("this rank itself"));
  EXPECT_THAT([&] { group.all_reduce({}); }, throws<ValueError>("undefined"));
  EXPECT_THAT([&] { group.all_reduce(x, ReduceOp::BOR); }, throws<TypeError>("BOR is not defined"));
  EXPECT_THAT([&] { group.all_reduce(x.to(kInt32), ReduceOp::AVG); }, throws<TypeError>("int32"));
  EXPECT_THAT([&] { group.all_reduce(x[0].expand({2, 2})); }, throws("overlaps itself"));
  EXPECT_THAT([&] { group.all_reduce(x.to_sparse()); }, throws("sparse"));
  EXPECT_THAT([&] { group.all_gather({x, x}, x); }, throws<ValueError>("the list has 2"));
  EXPECT_THAT([&] { group.all_gather({x.to(kInt32)}, x); }, throws<TypeError>("int32 and float32"));
  EXPECT_THAT([&] { group.reduce_scatter_tensor(x[0], x); },
              throws<ValueError>("is not 1 tensors"));
  EXPECT_THAT([&] { group.all_to_all_single(x, x, {3}); }, throws<ValueError>("split as [3]"));
  EXPECT_THAT([&] { group.new_group({0, 0}); }, throws<ValueError>("different ranks"));
  EXPECT_THAT([&] { group.new_group({0}, Options{Timeout(0)}); }, throws<ValueError>("time-out"));
  EXPECT_THAT([&] { group.new_group({0}, Options{.backend_options = {{"sim.slots", "1"}}}); },
              throws<ValueError>("Those of sim are: slot_bytes"));
}

TEST_F(OneProcess, ACollectiveCountsAsAWriteForAutograd) {
  const Tensor y = exp(leaf({1}));
  group.all_reduce(y);
  EXPECT_THROW(y.backward(), Error);
}

TEST_F(OneProcess, AGraphCannotStandForACollective) {
  const auto reduced = compile(
      [&](const Tensor& x) {
        group.barrier();
        return x + 1;
      },
      {.fullgraph = true});
  EXPECT_THAT([&] { reduced(ones({2})); }, throws("communicates with other ranks"));
}

TEST_F(OneProcess, DestroyingAGroupWaitsForItsCallbacks) {
  const ProcessGroup part = *group.new_group({0});
  const Tensor x = ones({1000});
  std::vector<Future<int>> results;
  for (int i = 0; i < 50; ++i) {
    results.push_back(
        part.all_reduce(x, ReduceOp::SUM, true).get_future().then([&, i](const auto&) {
          group.barrier(true).get_future().wait();
          return i;
        }));
  }
  destroy_process_group(part);
  for (int i = 0; i < 50; ++i) {
    EXPECT_EQ(results[i].value(), i);
  }
}

TEST_F(OneProcess, ACallbackMayDestroyItsGroup) {
  for (int i = 0; i < 20; ++i) {
    const ProcessGroup part = *group.new_group({0});
    part.barrier(true).get_future().then([&](const auto&) { destroy_process_group(part); }).wait();
    EXPECT_THAT([&] { part.barrier(); }, throws<DistError>("destroyed"));
  }
}

TEST_F(OneProcess, ADestroyedGroupRefuses) {
  const ProcessGroup part = *group.new_group({0});
  destroy_process_group(part);
  EXPECT_THAT([&] { part.barrier(); }, throws<DistError>("destroyed"));
  EXPECT_THAT([&] { destroy_process_group(part); }, throws<ValueError>("destroyed already"));
}

TEST_F(OneProcess, ABackwardPassThatFailsLeavesTheNextOneWhole) {
  const nn::Linear first(2, 2);
  nn::DistributedDataParallel model(nn::Sequential(first, nn::Linear(2, 1)),
                                    {.bucket_cap_mb = 1e-6});
  const Tensor x = ones({3, 2});
  const HookHandle hook =
      first->weight.register_hook([](const Tensor&) { throw Error("planted"); });
  EXPECT_THAT([&] { model(x).sum().backward(); }, throws("planted"));
  hook.remove();
  model.zero_grad();
  model(x).sum().backward();
  EXPECT_EQ(values(model.parameters().back().grad()), Values{3});
  model.to(kFloat64);
  EXPECT_THAT([&] { model(x); }, throws("Wrap the module after that"));
}

}  // namespace
}  // namespace tenon::distributed

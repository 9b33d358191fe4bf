// The C++ API on three ranks.
#include <tenon/data_parallel.hpp>
#include <tenon/rpc_autograd.hpp>

#include "../../asynchronous/stall.hpp"

namespace tenon::distributed {
namespace {

using detail::GradientAverager;

class Ranks : public ::testing::Test {
 protected:
  ~Ranks() override { destroy_process_group(); }

  const ProcessGroup group = init_process_group({std::chrono::seconds(30)});
  const int rank = group.rank();
};

nn::Sequential network(int seed) {
  manual_seed(seed);
  return nn::Sequential(nn::Linear(4, 8), nn::Tanh(), nn::Linear(8, 1));
}

TEST_F(Ranks, ASubgroupCountsItsOwnRanksInTheGivenOrder) {
  if (const std::optional<ProcessGroup> pair = group.new_group({2, 0})) {
    const Tensor both = zeros({2});
    const auto first = pair->all_gather_into_tensor(both, full({1}, rank + 0.5), true)
                           .get_future()
                           .then([](const auto& done) { return values(done.value()[0]); });
    EXPECT_EQ(first.wait(), (Values{2.5, 0.5}));
    rank == 0 ? pair->send(both, 0) : void(pair->recv(both, 1));
  } else {
    EXPECT_EQ(rank, 1);
  }
}

TEST_F(Ranks, ADeviceThatStallsAfterTheRanksHaveAgreedTimesOut) {
  for (const bool staged : {false, true}) {
    const ProcessGroup hasty = *group.new_group({0, 1, 2}, Options{Timeout(0.5), staged});
    const Tensor x = ones({100000}, Device("sim"));
    std::optional<Stall> stall;
    if (rank == 1) {
      stall.emplace(current_stream(x.device()));
    }
    const Work work = hasty.all_reduce(x, ReduceOp::SUM, true);
    if (rank != 1) {
      EXPECT_THROW(work.wait(), Error);
    }
    group.barrier();
    stall.reset();
    EXPECT_THROW(work.wait(), Error);
    EXPECT_THAT([&] { hasty.barrier(); }, throws<DistError>("out of step"));
    // Nothing of it reaches a later collective, or the program's own streams.
    const Tensor y = ones({100000}, Device("sim"));
    group.new_group({0, 1, 2}, Options{Timeout(30), staged})->all_reduce(y);
    EXPECT_EQ(y.min().item<double>(), 3);
    y.device().synchronize();
  }
}

TEST_F(Ranks, TrainToTheWeightsOfOneProcess) {
  const nn::Sequential alone = network(0);
  nn::DistributedDataParallel shared(network(rank));
  manual_seed(9);
  const Tensor data = randn({12, 4});
  optim::SGD whole(alone->parameters(), 0.1);
  optim::SGD own(shared.parameters(), 0.1);
  const DistributedSampler sampler{12};
  for (uint64_t epoch = 0; epoch < 4; ++epoch) {
    whole.zero_grad();
    (alone(data) - 1).square().mean().backward();
    whole.step();
    const std::vector<Tensor> halves =
        data.index_select(0, tensor(sampler.indices(epoch))).chunk(2);
    own.zero_grad();
    {
      const auto unsynced = shared.no_sync();
      ((shared(halves[0]) - 1).square().mean() / 2).backward();
    }
    ((shared(halves[1]) - 1).square().mean() / 2).backward();
    own.step();
  }
  for (size_t i = 0; i < 4; ++i) {
    EXPECT_THAT(values(shared.parameters()[i]), near(values(alone->parameters()[i])));
  }
}

TEST_F(Ranks, ACallbackMayWaitForAnotherCollective) {
  const Tensor x = ones({1});
  // Rank 0's callback is in place before the collective can end, so the group's thread runs it.
  if (rank == 1) {
    group.recv(zeros({1}), 0);
  }
  const auto twice = group.all_reduce(x, ReduceOp::SUM, true).get_future().then([&](const auto&) {
    return values(group.all_reduce(x, ReduceOp::SUM, true).get_future().wait()[0]);
  });
  if (rank == 0) {
    group.send(zeros({1}), 1);
  }
  EXPECT_EQ(twice.wait(), Values{9});
}

TEST_F(Ranks, TheCallbackOfAReceiveMaySendAndWait) {
  const Tensor x = full({1}, rank + 0.5);
  if (rank == 1) {
    const auto relayed =
        group.irecv(x, 0).get_future().then([&](const auto&) { group.send(x, 2); });
    group.barrier();
    relayed.wait();
  } else {
    group.barrier();
    rank == 0 ? group.send(x, 1) : void(group.recv(x, 1));
  }
  EXPECT_EQ(values(x), Values{0.5});
}

/// Backward through `output` is averaged, as after a wrapped module's forward pass.
void forward(const GradientAverager& averager, const Tensor& output) {
  averager.before_forward({});
  averager.after_forward({output});
}

TEST_F(Ranks, TwoModelsNeverGetEachOthersGradients) {
  const std::vector<Tensor> weights = {leaf({1}), leaf({1})};
  const std::vector<GradientAverager> models = {{{{"a", weights[0]}}, {}},
                                                {{{"b", weights[1]}}, {}}};
  Tensor y = ones({1});
  for (const int i : {rank % 2, 1 - rank % 2}) {
    y = y * weights[i] + 1;
    forward(models[i], y);
  }
  EXPECT_THAT([&] { y.backward({}, true); }, throws<DistError>("of model 1"));
}

TEST_F(Ranks, TwoModelsInOnePassMayLeaveOutDifferentParameters) {
  const std::vector<Tensor> weights = {leaf({1}), leaf({1}), leaf({1}), leaf({1})};
  std::vector<GradientAverager> models;
  Tensor y = ones({1});
  for (const int i : {0, 1}) {
    models.push_back(
        {{{"always", weights[2 * i]}, {"sometimes", weights[2 * i + 1]}},
         {},
         {.process_group = group.new_group({0, 1, 2}), .find_unused_parameters = true}});
    y = rank == i ? y * weights[2 * i] : y * weights[2 * i] * weights[2 * i + 1];
    forward(models[i], y);
  }
  (y * 3).backward();
  for (int i = 0; i < 4; ++i) {
    EXPECT_EQ(values(weights[i].grad()), Values{i % 2 == 0 ? 3.0 : 2.0});
  }
}

TEST_F(Ranks, ARankMayUseNoParameterAtAll) {
  const Tensor x = leaf({3});
  const Tensor weight = leaf({1});
  const GradientAverager model({{"weight", weight}}, {}, {.find_unused_parameters = true});
  const Tensor y = rank == 0 ? x * 1 : x * weight;
  forward(model, y);
  EXPECT_EQ(values(tenon::autograd::grad({y}, {x}, {}, true)[0]), Values{1});
  y.backward();
  ASSERT_TRUE(weight.grad().defined());
  EXPECT_EQ(values(weight.grad()), Values{2});
}

TEST_F(Ranks, TrainAParameterThatAnotherOwns) {
  rpc::register_function("parameter", [](const rpc::Arguments& given) -> rpc::Value {
    return leaf({given[0].as<double>()});
  });
  rpc::register_function("times", [](const rpc::Arguments& given) -> rpc::Value {
    return given[0].as<Tensor>() * given[1].as<rpc::RRef>().to_here().as<Tensor>();
  });
  rpc::init_rpc("worker" + std::to_string(rank));
  const rpc::RRef weight = rpc::remote((rank + 1) % 3, "parameter", {2.0});
  const DistributedOptimizer optimizer({weight}, optim::AdamOptions(0.5));
  const Tensor x = leaf({3});
  {
    const autograd::Context context;
    const Tensor y = rpc::rpc_sync((rank + 2) % 3, "times", {x, weight}).as<Tensor>();
    EXPECT_EQ(y.device(), default_device());
    autograd::backward(context.id(), {y.square()});
    EXPECT_EQ(values(autograd::get_gradients(context.id(), {x})[0]), Values{24});
    optimizer.step(context.id());
  }
  // Adam's first step is the learning rate.
  EXPECT_THAT(values(weight.to_here().as<Tensor>()), near({1.5}));
  rpc::shutdown();
}

}  // namespace
}  // namespace tenon::distributed

// The C++ API on three ranks.
#include <tenon/data_parallel.hpp>
#include <tenon/rpc_autograd.hpp>

#include "../../asynchronous/stall.hpp"

namespace tenon::distributed {
namespace {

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

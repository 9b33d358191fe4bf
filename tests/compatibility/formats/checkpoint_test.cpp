// Stored checkpoints resume in C++. test_training.py says what they hold.
#include <gmock/gmock.h>

#include <tenon/tenon.hpp>

namespace tenon {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Pointwise;

class StoredCheckpoint : public ::testing::TestWithParam<std::string> {
 protected:
  const io::Checkpoint saved =
      io::load_checkpoint(TENON_SOURCE_DIR "/tests/compatibility/formats/1.0/checkpoint_" +
                          GetParam() + ".safetensors");
};

TEST_P(StoredCheckpoint, TakesTheNextStepsThatPyTorchTook) {
  nn::Linear model(2, 2);
  optim::AdamW optimizer(model->parameters(), optim::AdamWOptions(9));
  optim::StepLR schedule(optimizer, 4, 0.5);
  amp::GradScaler scaler;
  model->load_state_dict(saved.at("model").tensors);
  optimizer.load_state_dict(saved.at("optimizer"));
  schedule.load_state_dict(saved.at("schedule"));
  scaler.load_state_dict(saved.at("scaler"));
  for (int step = 0; step < 2; ++step) {
    optimizer.zero_grad();
    scaler.scale(model->forward(tensor({1.0, -1.0, 0.5, 2.0}).view({2, 2})).square().sum())
        .backward();
    scaler.step(optimizer);
    scaler.update();
    schedule.step();
  }
  const std::vector<float> expected = {0.4600922, 1.3223149, 2.1977313,
                                       3.0643911, 0.0186518, -0.8574762};
  EXPECT_THAT(cat({model->weight.flatten(), model->bias}).to_vector<float>(),
              Pointwise(FloatNear(1e-5), expected));
  EXPECT_EQ(scaler.get_scale(), 4096);
}

TEST_P(StoredCheckpoint, ReducesTheRateAtTheSecondBadEpoch) {
  optim::SGD optimizer({ones({1}).requires_grad_()}, optim::SGDOptions(1));
  optim::ReduceLROnPlateau plateau(optimizer, {.patience = 1});
  plateau.load_state_dict(saved.at("plateau"));
  plateau.step(0.3);
  EXPECT_DOUBLE_EQ(optimizer.param_groups()[0].options().get_lr(), 0.1);
}

TEST_P(StoredCheckpoint, DrawsTheSameNextNumbers) {
  const Generator generator(0);
  generator.set_state(saved.at("generator").tensors.at("state"));
  EXPECT_THAT((rand({3}, generator) * (1 << 24)).to_vector<float>(),
              ElementsAre(9315264, 2751412, 12745834));
}

INSTANTIATE_TEST_SUITE_P(WrittenBy, StoredCheckpoint, ::testing::Values("cxx", "python"));

}  // namespace
}  // namespace tenon

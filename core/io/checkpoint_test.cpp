// Damaged files, and exchange with the safetensors package, are tested from Python.
#include <unistd.h>

#include "testing.hpp"

namespace tenon::io {
namespace {

class Files : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path); }

  std::filesystem::path path = ::testing::TempDir() + "tenon-" + std::to_string(::getpid());
};

struct Training {
  void step() {
    optimizer.zero_grad();
    scaler.scale(model(matrix()).pow(2).sum()).backward();
    scaler.step(optimizer);
    scaler.update();
  }

  nn::Linear model{2, 2};
  optim::AdamW optimizer{model->parameters(), 0.1};
  amp::GradScaler scaler{4, 2, 0.5, 3};
};

TEST_F(Files, TrainingResumesExactlyFromACheckpoint) {
  Training first;
  first.step();
  first.step();
  save_checkpoint({{"model", {first.model->state_dict()}},
                   {"optimizer", first.optimizer.state_dict()},
                   {"scaler", first.scaler.state_dict()}},
                  path);
  first.step();

  Training second;
  const Checkpoint saved = load_checkpoint(path);
  second.model->load_state_dict(saved.at("model").tensors);
  second.optimizer.load_state_dict(saved.at("optimizer"));
  second.scaler.load_state_dict(saved.at("scaler"));
  second.step();
  EXPECT_EQ(values(second.model->weight), values(first.model->weight));
  EXPECT_EQ(second.scaler.get_scale(), 8);
}

TEST_F(Files, NumbersAndEmptyPartsComeBackExactly) {
  const std::map<std::string, double> numbers{{"a.b", 0.1 + 0.2}, {"c", -INFINITY}, {"d", 5e-324}};
  save_checkpoint({{"none", {}}, {"some", {.numbers = numbers}}}, path);
  const Checkpoint saved = load_checkpoint(path);
  EXPECT_TRUE(saved.contains("none"));
  EXPECT_EQ(saved.at("some").numbers, numbers);
}

TEST_F(Files, ADeviceThatTheHostCannotAddressIsSavedAndLoaded) {
  const Device device("queue");
  save_file({{"x", matrix(device).t()}}, path);
  const Tensor loaded = load_file(path, device).tensors.at("x");
  EXPECT_EQ(loaded.device(), device);
  EXPECT_EQ(values(loaded), (Values{1, 3, 2, 4}));
  EXPECT_THAT([&] { load_checkpoint(path); }, throws<FormatError>("did not write it"));
}

}  // namespace
}  // namespace tenon::io

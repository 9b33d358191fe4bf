// A save that stops partway, at any of several bytes, leaves the old file whole.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "testing.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;

using Save = void (*)(const Tensor& weight, const fs::path& path);

void save_as_checkpoint(const Tensor& weight, const fs::path& path) {
  io::save_checkpoint({{"model", {.tensors = {{"a", weight}, {"b", weight}}}}}, path);
}

void save_as_program(const Tensor& weight, const fs::path& path) {
  const auto scale = [&](TensorList inputs) { return std::vector{inputs[0] * weight}; };
  export_program(scale, {weight.clone()}, {.parameters = {{"weight", weight}}}).save(path);
}

class InterruptedSave : public ::testing::TestWithParam<Save> {
 protected:
  InterruptedSave() {
    fs::create_directory(folder);
    save_full_of(1);
    old_bytes = bytes();
  }
  ~InterruptedSave() override { fs::remove_all(folder); }

  void save_full_of(double value) const {
    GetParam()(full({1024}, value, Device("reference")), path);
  }
  std::string bytes() const {
    return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
  }
  std::array<size_t, 5> stops() const {
    return {0, 4, 50, old_bytes.size() / 2, old_bytes.size() - 20};
  }

  /// The wait status of a child that saves with room for so many bytes, and exits with its errno.
  int save_in_child(size_t room, void (*when_full)(int)) const {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      std::signal(SIGXFSZ, when_full);
      const rlimit limit{room, room};
      setrlimit(RLIMIT_FSIZE, &limit);
      try {
        save_full_of(2);
      } catch (const fs::filesystem_error& error) {
        _exit(error.path1().filename() == path.filename() ? error.code().value() : 1);
      }
      _exit(0);
    }
    int status = 0;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    return status;
  }

  const fs::path folder = fs::temp_directory_path() / ("saving_" + std::to_string(getpid()));
  const fs::path path = folder / "model.safetensors";
  std::string old_bytes;
};

TEST_P(InterruptedSave, WithoutRoomThrowsAndLeavesOnlyTheOldFile) {
  for (const size_t room : stops()) {
    EXPECT_TRUE(::testing::ExitedWithCode(EFBIG)(save_in_child(room, SIG_IGN))) << room;
    EXPECT_EQ(bytes(), old_bytes);
    EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
  }
}

TEST_P(InterruptedSave, ByAKillLeavesTheOldFileAndTheNextSaveWorks) {
  for (const size_t room : stops()) {
    const int status = save_in_child(room, [](int) { raise(SIGKILL); });
    EXPECT_TRUE(::testing::KilledBySignal(SIGKILL)(status)) << room;
    EXPECT_EQ(bytes(), old_bytes);
  }
  save_full_of(3);
  const io::Contents contents = io::load_file(path, Device("reference"));
  EXPECT_EQ(values(contents.tensors.begin()->second), Values(1024, 3));
}

INSTANTIATE_TEST_SUITE_P(Of, InterruptedSave,
                         ::testing::Values(save_as_checkpoint, save_as_program),
                         [](const auto& test) {
                           return test.index == 0 ? "checkpoint" : "program";
                         });

}  // namespace
}  // namespace tenon

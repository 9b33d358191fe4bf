#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <zlib.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>

#include "test_support.hpp"

namespace fashion {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

const std::string kImages = "train-images-idx3-ubyte";
const std::string kLabels = "train-labels-idx1-ubyte";
const std::string kShortRun = "--batch-size 20 --epochs 4";
constexpr uint32_t kExamples = 100;

std::string idx_header(std::initializer_list<uint32_t> sizes) {
  std::string bytes = {0, 0, 8, static_cast<char>(sizes.size())};
  for (const uint32_t size : sizes) {
    for (const int shift : {24, 16, 8, 0}) {
      bytes.push_back(static_cast<char>(size >> shift));
    }
  }
  return bytes;
}

/// Noise with a bright band, whose place gives the label away.
std::string images(uint32_t seed) {
  std::mt19937 random(seed);
  std::string bytes = idx_header({kExamples, 28, 28});
  for (uint32_t example = 0; example < kExamples; ++example) {
    for (uint32_t pixel = 0; pixel < 28 * 28; ++pixel) {
      const bool in_band = pixel / 28 / 2 == example % 10 + 2;
      bytes.push_back(static_cast<char>(random() % 100 + (in_band ? 150 : 0)));
    }
  }
  return bytes;
}

std::string labels(uint32_t count = kExamples) {
  std::string bytes = idx_header({count});
  for (uint32_t example = 0; example < count; ++example) {
    bytes.push_back(static_cast<char>(example % 10));
  }
  return bytes;
}

/// Starts with a folder of four good files, two of them compressed.
class Sample : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = fs::temp_directory_path() / "fashion_mnist_XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder = name;
    write(kImages, images(1));
    write(kLabels, labels());
    write_gzip("t10k-images-idx3-ubyte", images(2));
    write_gzip("t10k-labels-idx1-ubyte", labels());
  }
  void TearDown() override { fs::remove_all(folder); }

  void write(const std::string& name, const std::string& bytes) const {
    std::ofstream(folder / name, std::ios::binary) << bytes;
  }
  fs::path write_gzip(const std::string& name, const std::string& bytes) const {
    fs::remove(folder / name);
    fs::path path = folder / (name + ".gz");
    gzFile file = gzopen(path.c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    return path;
  }

  Outcome run(const std::string& options = "", const std::string& backend = "cpu") const {
    return run_sample(fmt::format("'{}' {}", folder.string(), options), backend);
  }

  fs::path folder;
};

void expect_refusal(const Outcome& outcome, const std::string& message) {
  EXPECT_EQ(outcome.status, 2) << outcome.output;
  EXPECT_THAT(outcome.output, HasSubstr(message));
  EXPECT_EQ(std::ranges::count(outcome.output, '\n'), 1) << outcome.output;
}

void expect_learning(const Outcome& outcome) {
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  const std::vector<double> losses = outcome.losses();
  ASSERT_EQ(losses.size(), 20) << outcome.output;
  EXPECT_NEAR(losses.front(), 2.3, 0.2) << "ten equally likely classes give ln(10)";
  EXPECT_LT(losses.back(), losses.front() / 4) << outcome.output;
  EXPECT_GE(outcome.accuracy(), 90) << outcome.output;
}

TEST_F(Sample, LearnsOnCpuWithNoFallback) {
  const Outcome outcome = run(kShortRun);
  expect_learning(outcome);
  EXPECT_EQ(outcome.fallbacks(), 0);
}

TEST_F(Sample, LearnsOnBothSimulatorsWithNoFallback) {
  for (const std::string backend : {"sim", "npu"}) {
    const Outcome outcome = run(kShortRun, backend);
    expect_learning(outcome);
    EXPECT_THAT(outcome.output, HasSubstr("Training on " + backend));
    EXPECT_EQ(outcome.fallbacks(), 0) << outcome.output;
  }
}

TEST_F(Sample, LearnsUnderAutocastWhichChangesTheRounding) {
  const Outcome outcome = run(kShortRun + " --autocast bfloat16");
  expect_learning(outcome);
  EXPECT_NE(outcome.losses(), run(kShortRun).losses());
}

TEST_F(Sample, LearnsOnAPluginWithNoKernels) {
  const Outcome outcome = run(kShortRun, KERNELLESS_PLUGIN);
  expect_learning(outcome);
  EXPECT_THAT(outcome.output, HasSubstr("Training on minimal:0"));
  EXPECT_GT(outcome.fallbacks(), 0);
  EXPECT_THAT(outcome.output, testing::ContainsRegex("host: .*[( ]add [0-9]"));
}

TEST_F(Sample, TheSeedDecidesTheRun) {
  const std::vector<double> losses = run("--seed 5").losses();
  EXPECT_EQ(run("--seed 5").losses(), losses);
  EXPECT_NE(run("--seed 6").losses(), losses);
}

TEST_F(Sample, LimitsShortenTheRun) {
  EXPECT_EQ(run("--batch-size 10 --max-steps 3").losses().size(), 3);
  const Outcome outcome = run("--batch-size 10 --epochs 1 --max-examples 31");
  EXPECT_EQ(outcome.losses().size(), 4);
  EXPECT_THAT(outcome.output, HasSubstr("% of 31 examples"));
}

TEST_F(Sample, RefusesAMissingFileOrFolder) {
  fs::remove(folder / kLabels);
  expect_refusal(run(), "there is no " + kLabels);
  fs::create_directory(folder / kLabels);
  expect_refusal(run(), kLabels + ": Is a directory");
  fs::remove_all(folder);
  expect_refusal(run(), folder.string() + ": there is no " + kImages);
}

TEST_F(Sample, RefusesATruncatedFile) {
  for (const size_t length : {0, 3, 10, 16, 5000}) {
    write(kImages, images(1).substr(0, length));
    expect_refusal(run(), kImages + ": truncated");
  }
  write(kImages, idx_header({0xffffffff, 28, 28}));
  expect_refusal(run(), kImages + ": truncated");
}

TEST_F(Sample, RefusesABrokenGzipStream) {
  const fs::path path = write_gzip(kImages, images(1));
  const uintmax_t size = fs::file_size(path);
  std::fstream(path, std::ios::in | std::ios::out).seekp(-8, std::ios::end) << "wrong";
  expect_refusal(run(), kImages + ".gz: its gzip stream is damaged");
  for (const uintmax_t length : {size - 8, size / 2}) {
    fs::resize_file(path, length);
    expect_refusal(run(), kImages + ".gz: truncated");
  }
}

TEST_F(Sample, RefusesAFileThatHoldsNoSuchImages) {
  const std::pair<std::string, std::string> cases[] = {
      {"<html>Not found</html>", "not an IDX file of bytes"},
      {labels(), "its rank is 1, not 3"},
      {idx_header({1, 2, 2}) + "abcd", "its items have the shape [2, 2], not [28, 28]"},
      {idx_header({0, 28, 28}), "it holds no items"},
      {images(1) + "x", "it goes on after the 100 items"},
  };
  for (const auto& [bytes, message] : cases) {
    write(kImages, bytes);
    expect_refusal(run(), kImages + ": " + message);
  }
}

TEST_F(Sample, RefusesLabelsThatDoNotFit) {
  write(kLabels, labels(99));
  expect_refusal(run(), "it has 99 labels, but " + kImages + " has 100 images");
  write(kLabels, idx_header({kExamples}) + std::string(kExamples, 10));
  expect_refusal(run(), "it has the label 10, but the classes are 0 to 9");
}

TEST_F(Sample, RefusesABadFlag) {
  for (const std::string flag : {"--turbo", "--epochs 0", "--epochs two", "--epochs 9999999999",
                                 "--batch-size -1", "--autocast int8", "--max-steps", "--seed x"}) {
    expect_refusal(run(flag), flag.substr(0, flag.find(' ')));
  }
  expect_refusal(run_sample(""), "folder is required");
  EXPECT_EQ(run_sample("--help").status, 0);
}

TEST_F(Sample, RefusesAnUnknownBackend) { expect_refusal(run("", "acme"), "TENON_BACKEND=acme"); }

}  // namespace
}  // namespace fashion

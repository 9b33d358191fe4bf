// Files: one of version 1 that must open for good, and every kind of damage to it.
#include <unistd.h>

#include <fstream>
#include <random>

#include "program/checksum.hpp"
#include "testing.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;

/// Of x [n, 2], for n from 1 to 50: with the parameters weight = [[1, 2], [3, 4]] and bias =
/// [1, -20] and h = relu(linear(x, weight, bias)), it gives cat([h, x], 1).mean(0) and
/// h[::2, 0] / sqrt(2 * n) * (2 + 1j).
const fs::path kVersion1 = TENON_SOURCE_DIR "/tests/compatibility/formats/1.0/program_cxx.tenon";

std::string bytes_of(const fs::path& path) {
  std::ifstream stream(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

class ProgramFile : public ::testing::Test {
 protected:
  ~ProgramFile() override { fs::remove(path); }

  ExportedProgram load_bytes(const std::string& bytes) const {
    fs::remove(path);  // File systems wait for the disk when a file is overwritten.
    std::ofstream(path, std::ios::binary) << bytes;
    return ExportedProgram::load(path, Device("reference"));
  }

  /// With the right checksum, so that the checks behind it are reached.
  ExportedProgram load_described(const std::string& text) const {
    std::string escaped;
    for (const char c : text) {
      escaped += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
    }
    std::string header = original.substr(8, data_start - 8);
    const size_t start = header.find("\"tenon.program\":");
    header.replace(start, header.find("\"tenon.program.version\"") - start,
                   R"("tenon.program":")" + escaped + R"(","tenon.program.crc32":")" +
                       std::to_string(detail::checksum(text)) + "\",");
    const uint64_t length = header.size();
    return load_bytes(std::string(reinterpret_cast<const char*>(&length), 8) + header +
                      original.substr(data_start));
  }

  auto loading_with(const std::string& old_text, const std::string& new_text) const {
    return [=, this] {
      std::string text = description;
      load_described(text.replace(text.find(old_text), old_text.size(), new_text));
    };
  }

  /// Either the loader refuses it, or it runs, or a run is refused. Returns whether it loaded.
  bool survives(const std::string& text) const {
    std::optional<ExportedProgram> program;
    try {
      program = load_described(text);
    } catch (const io::FormatError&) {
      return false;
    }
    try {
      for (const Tensor& result : program->run({ones({3, 2})})) {
        EXPECT_GE(result.numel(), 0);
      }
    } catch (const Error& error) {
      EXPECT_STRNE(error.what(), "");
    }
    return true;
  }

  const fs::path path = fs::temp_directory_path() / ("program_" + std::to_string(getpid()));
  const std::string original = bytes_of(kVersion1);
  const size_t data_start = original.find_first_not_of(' ', original.find("}}") + 2);
  const std::string description = io::load_file(kVersion1).metadata.at("tenon.program");
};

void expect_version_1_results(const ExportedProgram& program) {
  const std::vector<Tensor> results = program.run({tensor({1.0, 0.0, 4.0, 3.0}).view({2, 2})});
  EXPECT_EQ(values(results[0]), (Values{6.5, 2, 2.5, 1.5}));
  EXPECT_EQ(values(view_as_real(results[1])), (Values{2, 1}));
  EXPECT_EQ(program.named_parameters()[1].first, "bias");
}

TEST(Checksum, IsTheCrc32OfZlib) { EXPECT_EQ(detail::checksum("123456789"), 0xCBF43926); }

TEST_F(ProgramFile, OfVersion1OpensOnEveryBackendAndIsSavedAgain) {
  for (const char* device : {"cpu", "sim", "npu", "reference"}) {
    const ExportedProgram program = ExportedProgram::load(kVersion1, Device(device));
    expect_version_1_results(program);
    program.save(path);
    expect_version_1_results(ExportedProgram::load(path));
  }
  expect_version_1_results(load_described(description));
}

TEST_F(ProgramFile, ThatIsNewerOrNoProgramIsRefused) {
  const auto with_version = [&](const std::string& version) {
    return [=, this] {
      io::Contents contents = io::load_file(kVersion1);
      contents.metadata["tenon.program.version"] = version;
      io::save_file(contents.tensors, path, contents.metadata);
      ExportedProgram::load(path);
    };
  };
  EXPECT_THAT(with_version("2"),
              throws<io::FormatError>("version 2, and this Tenon reads up to 1"));
  EXPECT_THAT(with_version("1x"), throws<io::FormatError>("\"1x\" is no version"));
  io::save_file({{"weight", ones({2})}}, path);
  EXPECT_THAT([&] { ExportedProgram::load(path); }, throws<io::FormatError>("holds no program"));
}

TEST_F(ProgramFile, WithAnyByteChangedOrCutOffIsRefused) {
  // Without that key it is a safetensors file from elsewhere, and still the same program.
  const std::string optional = "tenon.format_version";
  const size_t harmless = original.find(optional);
  for (size_t i = 0; i < original.size(); ++i) {
    std::string bytes = original;
    bytes[i] = static_cast<char>(bytes[i] ^ 1 << i % 8);
    if (i - harmless >= optional.size()) {
      EXPECT_THROW(load_bytes(bytes), io::FormatError) << i;
    }
    EXPECT_THROW(load_bytes(original.substr(0, i)), io::FormatError) << i;
  }
}

TEST_F(ProgramFile, ThatIsInconsistentIsRefusedWithTheCause) {
  const std::vector<std::array<std::string, 3>> damages = {
      {R"("relu")", R"("frobnicate")", R"(calls[1] is of the op "frobnicate")"},
      {R"("relu","float32")", R"("relu","bool")", "call 1 (relu): it does not take bool"},
      {R"("relu","float32")", R"("relu","float64")", "x cannot be float32 in a call of float64"},
      {R"("relu","float32")", R"("relu","qint8")", "where a dtype belongs"},
      {R"("relu")", R"("add")", "where a list of 2 belongs"},
      {R"([2,"float32",[2],[1],0]])", "null]", "bias is missing"},
      {R"([2,"float32",[2],[1],0]])", "1]", "bias cannot be the number 1"},
      {R"([2,"float32",[2],[1],0]])", R"([2,"float32",[1],[1],0]])", "a bias of the shape [1]"},
      {R"([2,"float32",[2],[1],0]])", R"([99,"float32",[2],[1],0]])", "a buffer's number"},
      {R"([2,"float32",[2],[1],0]])", R"([2,"float32",[2],[1],1]])", "reaches outside buffer 2"},
      {R"([2,"float32",[2],[1],0]])", R"([2,"float32",[2],[-1],0]])", "reaches outside buffer 2"},
      {R"([2,"float32",[2],[1],0]])", R"([2,"float32",[5],[4611686018427387904],0]])",
       "reaches outside buffer 2"},
      {R"([2,"float32",[2],[1],0]])", R"([2,"float32",[2],["1.0"],0]])",
       "where an integer belongs"},
      {R"([2,"float32",[2],[1],0]])", R"([2,"float64",[1],[1],0]])", "as the wider float64"},
      {R"([2,"float32",[2],[1],0]])", R"([7,"float32",[2],[1],0]])", "nothing has written"},
      {"[4,1],2]", "[4,1],1]", "call 4 (reduce): it reads memory of buffer 5 that nothing"},
      {"[4,1],2]", "[4,0],2]", "out overlaps itself"},
      {R"([[4,"float32",["$0",2],[2,1],0]],"")", R"([[3,"float32",["$0",2],[2,-1],1]],"")",
       "call 1 (relu): out overlaps x, at n = 1"},
      {R"([[4,"float32",["$0",2],[2,1],0]],"")", R"([[0,"float32",["$0",2],[2,1],0]],"")",
       "writes to buffer 0, which is an input"},
      {"[0,0],[[6", "[2,0],[[6", "call 4 (reduce)"},
      {"[0,0],[[6", "[1,0],[[6", "out has the shape [1, 4], and the op gives [1, 1]"},
      {"[0,0],[[6", "[0,9],[[6", "no combiner 9"},
      {"[0,0],[[6", "[[0],0],[[6", "attribute dim must be of the type int"},
      {R"(["float32",[4],""])", R"(["float32",[-4],""])", "a negative size"},
      {R"(["float32",[4],""])", R"(["float32",[4294967296,4294967296],""])", "too large"},
      {R"(["float32",[2],"bias"])", R"(["float32",[3],"bias"])", "and buffer 2 is not"},
      {R"(["float32",[2],"bias"])", R"(["float32",[2],"other"])", "which is missing"},
      {R"(["float32",["$0",2])", R"(["float32",["$2",2])", "not scale * dim + offset"},
      {R"(["add","$0",1])", R"(["add","$1",1])", "an earlier variable"},
      {R"(["add","$0",1])", R"(["add","$0",9223372036854775807])", "a formula overflows"},
      {R"(["floordiv","$1",2])", R"(["floordiv","$1",0])", "divides by 0"},
      {R"(["n",1,50])", R"(["n",0,50])", "the dim n goes from 0 to 50"},
      {R"("output.1")", R"("output.0")", "two of its outputs"},
      {R"(["bias",[2,)", R"(["bias",[3,)", "no fixed view of a stored tensor"},
      {R"("tensors":[)", R"("tensors":[["more",1],)", "a checksum for \"more\""},
      {R"("dims")", R"("more":1,"dims")", "an unknown field"},
      {R"("dims":)", R"("dims":)" + std::string(100000, '['), "nested too deeply"},
      {R"("dims":)", R"("dims")", "not valid JSON"},
  };
  for (const auto& [old_text, new_text, cause] : damages) {
    EXPECT_THAT(loading_with(old_text, new_text), throws<io::FormatError>(cause)) << new_text;
  }
}

TEST_F(ProgramFile, WithOtherValuesAnywhereIsRefusedOrRunsSafely) {
  std::vector<std::pair<size_t, size_t>> tokens;
  for (size_t i = 0; i < description.find("\"nesting\"");) {
    const size_t end = description.find_first_of("[]{},:", i);
    if (end > i) {
      tokens.emplace_back(i, end - i);
    }
    i = end + 1;
  }
  const std::vector<std::string> others = {"0",
                                           "1",
                                           "-1",
                                           "3",
                                           "\"$0\"",
                                           "9223372036854775807",
                                           "-9223372036854775808",
                                           "null",
                                           "true",
                                           "\"0.5\"",
                                           "[]",
                                           "\"int64\"",
                                           "\"gather\"",
                                           "\"softmax\"",
                                           "\"complex64\""};
  std::mt19937 source(1);
  int loaded = 0;
  int tried = 0;
  for (const auto& [start, length] : tokens) {
    for (int attempt = 0; attempt < 4; ++attempt, ++tried) {
      const std::string& other = others[source() % (attempt < 3 ? 7 : others.size())];
      loaded += survives(std::string(description).replace(start, length, other)) ? 1 : 0;
    }
  }
  EXPECT_GT(loaded, tried / 50);
  EXPECT_LT(loaded, tried / 3);
}

}  // namespace
}  // namespace tenon

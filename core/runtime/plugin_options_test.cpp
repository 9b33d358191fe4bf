#include "runtime/plugin_options.hpp"

#include "runtime/host_services.hpp"
#include "testing.hpp"

namespace tenon::detail {
namespace {

TenonStatus refuse_odd(const char*, int64_t number) {
  return number % 2 == 0 ? TENON_OK : host_services.fail(TENON_FAILED, "expected an even number");
}

class Options : public ::testing::Test {
 protected:
  PluginOptions read() { return PluginOptions({.name = "acme", .extensions = {&table.header}}); }

  int64_t lanes = -1, memory = -1, fast = -1, mode = -1;
  const char* file = nullptr;
  TenonOption declared[5] = {
      {TENON_OPTION("lanes", TENON_OPTION_INT, "8", ""), .number = &lanes, .least = -2, .most = 32,
       .check = refuse_odd},
      {TENON_OPTION("memory", TENON_OPTION_BYTES, "2K", ""), .number = &memory},
      {TENON_OPTION("fast", TENON_OPTION_FLAG, "true", ""), .number = &fast},
      {TENON_OPTION("mode", TENON_OPTION_CHOICE, "b", ""), .number = &mode, .choices = "a|b|c"},
      {TENON_OPTION("file", TENON_OPTION_TEXT, "", ""), .text = &file}};
  TenonOptionTable table = {TENON_OPTION_TABLE(declared)};
};

TEST_F(Options, StartAtTheirDefaultsAndTakeValuesOfTheirKinds) {
  PluginOptions options = read();
  EXPECT_EQ(std::tuple(lanes, memory, fast, mode), std::tuple(8, 2048, 1, 1));
  EXPECT_STREQ(file, "");
  options.set("lanes", "-2");
  options.set("memory", "3T");
  options.set("fast", "0");
  options.set("mode", "c");
  options.set("file", std::string("a b=c"));
  EXPECT_EQ(std::tuple(lanes, memory, fast, mode), std::tuple(-2, int64_t{3} << 40, 0, 2));
  EXPECT_STREQ(file, "a b=c");
}

TEST_F(Options, RefuseABadValueAndKeepTheOldOne) {
  PluginOptions options = read();
  const std::array<std::string, 3> cases[] = {{"lanes", "34", "a whole number from -2 to 32"},
                                              {"lanes", "", "a whole number"},
                                              {"lanes", "1K", "a whole number"},
                                              {"lanes", "99999999999999999999", "a whole number"},
                                              {"lanes", "7", "an even number"},
                                              {"memory", "M", "a size"},
                                              {"memory", "64MB", "a size"},
                                              {"memory", "-1", "a size"},
                                              {"memory", "9000000T", "a size"},
                                              {"fast", "2", "0 or 1"},
                                              {"mode", "a|b", "one of a, b, c"}};
  for (const auto& c : cases) {
    EXPECT_THAT([&] { options.set(c[0], c[1]); },
                throws<SetupError>("acme." + c[0] + "=" + c[1] + ": expected " + c[2]));
  }
  EXPECT_THAT([&] { options.set("lane", "2"); },
              throws<SetupError>("no option \"lane\". It has lanes, memory, fast, mode, file."));
  EXPECT_EQ(std::tuple(lanes, memory, fast, mode), std::tuple(8, 2048, 1, 1));
}

TEST_F(Options, OfANewerHeaderAreReadByTheirStride) {
  table.option_stride *= 2;
  table.option_count = 3;
  const std::vector<OptionInfo> found = read().list();
  ASSERT_EQ(found.size(), 3);
  EXPECT_EQ(found[2].name, "file");
}

TEST_F(Options, ThatAreMalformedAreRefusedWithTheCause) {
  const std::pair<void (*)(TenonOption&), const char*> cases[] = {
      {[](TenonOption& o) { o.name = "Fast"; }, "option 2 needs a name"},
      {[](TenonOption& o) { o.name = "lanes"; }, "two options named lanes"},
      {[](TenonOption& o) { o.kind = 9; }, "no TENON_OPTION_*"},
      {[](TenonOption& o) { o.kind = TENON_OPTION_CHOICE; }, "without `choices`"},
      {[](TenonOption& o) { o.help = nullptr; }, "lacks `default_value` or `help`"},
      {[](TenonOption& o) { o.number = nullptr; }, "would go nowhere"},
      {[](TenonOption& o) { o.least = 1; }, "above its `most`"},
      {[](TenonOption& o) { o.default_value = "on"; }, "its own default is refused: acme.fast=on"},
      {[](TenonOption& o) { o.struct_size = 8; }, "option 2 is too short"},
      {[](TenonOption& o) { o.struct_size = 800; }, "but the stride is"}};
  for (const auto& [spoil, cause] : cases) {
    const TenonOption right = declared[2];
    spoil(declared[2]);
    EXPECT_THAT([&] { read(); }, throws(cause));
    declared[2] = right;
  }
  table.options = nullptr;
  EXPECT_THAT([&] { read(); }, throws("has no array"));
  table.header.struct_size = sizeof table.header;
  EXPECT_THAT([&] { read(); }, throws("tenon.options table is too short"));
}

TEST(BackendOption, CannotChangeOnceADeviceWasNamed) {
  const Device device("npu");
  EXPECT_NO_THROW(set_backend_option("npu", "factors", "float32"));
  EXPECT_THAT([] { set_backend_option("npu", "factors", "bfloat16"); },
              throws<SetupError>("it stays float32, as npu is in use"));
  EXPECT_EQ(backend_options("npu").at("factors"), "float32");
  EXPECT_THAT([] { set_backend_option("cpu", "factors", "1"); }, throws<SetupError>("It has none"));
}

}  // namespace
}  // namespace tenon::detail

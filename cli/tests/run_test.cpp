// `tenon run` as a parent. python/tests/test_run.py has its ranking.
#include "shell.hpp"

namespace tenon::testing {
namespace {

using RunCommand = InFolder;

TEST_F(RunCommand, PassesOnTheWordsTheStreamsAndTheStatus) {
  const Ran ran = here(
      R"(echo in | tenon run --top 3 -- sh -c 'cat; printf "<%s>" "$@"; exit 7' - '[1,2]' '' -- --top ops)");
  EXPECT_EQ(ran.status, 7);
  EXPECT_EQ(ran.out, "in\n<[1,2]><><--><--top><ops>");
  EXPECT_THAT(ran.err, HasSubstr("no op with kernels was seen"));
}

TEST_F(RunCommand, DiesOfTheProgramsSignalAfterReportingAndLeavesNoFolder) {
  const Ran ran = here(R"(tenon run -- sh -c 'kill -KILL $$'; echo $?; ls "$TMPDIR")");
  EXPECT_EQ(ran.out, "137\nerr\nout\n");
  EXPECT_THAT(ran.err, HasSubstr("tenon run:"));
}

TEST_F(RunCommand, HandsItsOwnSignalToTheProgramAndWaitsForIt) {
  write("program", "trap 'exit 9' TERM; echo > ready; while :; do sleep 0.01; done");
  const Ran ran =
      here("mkfifo ready; tenon run -- sh program & read line < ready; kill $!; wait $!");
  EXPECT_EQ(ran.status, 9);
}

TEST_F(RunCommand, RefusesWhatItCannotStart) {
  for (const auto& [words, cause] :
       {std::pair("", "expected `tenon run"), std::pair("--tpo 3 -- true", "not --tpo"),
        std::pair("--by speed -- true", "speed"),
        std::pair("-- ./absent", "cannot run ./absent")}) {
    const Ran ran = here(std::string("tenon run ") + words);
    EXPECT_EQ(ran.status, 2) << words;
    EXPECT_THAT(ran.err, HasSubstr(cause));
  }
}

TEST_F(RunCommand, CountsTheChildrenOfACppProgram) {
  const Ran ran = here(fixture("primitives") +
                       " tenon run -- tenon conform --tier op --op relu --dtype float32 -j 1");
  EXPECT_THAT(ran.err, ::testing::ContainsRegex("relu on primitives +decomposed"));
}

}  // namespace
}  // namespace tenon::testing

#include "observe/comparison.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "dispatch/launch.hpp"
#include "observe/activity.hpp"
#include "observe/second_opinion.hpp"
#include "runtime/plugin.hpp"
#include "runtime/settings.hpp"

namespace tenon::detail {
namespace {

namespace fs = std::filesystem;

DeviceState& open_other(const std::string& backend) {
  try {
    return Device(backend).state();
  } catch (const SetupError& error) {
    fail<SetupError>("TENON_COMPARE={}: {}", backend, error.what());
  }
}

fs::path folder_for_cases() {
  const std::optional<std::string> given = environment("TENON_COMPARE_DIR");
  std::error_code error;
  fs::path folder = given ? fs::absolute(*given, error) : fs::current_path(error);
  if (given && !error) {
    fs::create_directories(folder, error);
  }
  if (given && !error && access(folder.c_str(), W_OK | X_OK) != 0) {
    error.assign(errno, std::generic_category());
  }
  if (given && error) {
    fail<SetupError>("TENON_COMPARE_DIR={}: cannot write there: {}", *given, error.message());
  }
  return folder;
}

std::string shell_word(const std::string& text) {
  std::string word = "'";
  for (const char c : text) {
    word += c == '\'' ? R"('\'')" : std::string(1, c);
  }
  return word + '\'';
}

/// Empty if the kernel has left them as they were.
std::string changed_input(const Snapshot& snapshot) {
  const Call& call = snapshot.job.call;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.in(i).defined() && !is_number(call.in(i)) && !snapshot.output_in(i) &&
        values_of(call.in(i)).bytes != snapshot.inputs[i].bytes) {
      return fmt::format("KERNEL-4: the input {} was changed", call.op.inputs[i].name);
    }
  }
  return "";
}

}  // namespace

Comparison::Comparison(const std::string& backend)
    : other_(open_other(backend)), folder_(folder_for_cases()) {}

bool Comparison::launch(const TenonKernel& kernel, const Job& job) {
  const Op& op = job.call.op;
  // Beside another backend, the host only loads data and stands in.
  if (&job.device == &other_ ||
      (&job.device != &default_device().state() && &job.device == &host_device().state())) {
    return launch_unobserved(kernel, job);
  }
  Snapshot snapshot(job);
  if (!launch_unobserved(kernel, job)) {
    return false;
  }
  const Aside aside;
  for (const Tensor* output : job.call.outputs) {
    snapshot.outputs.push_back(values_of(*output));
  }
  Opinion opinion{Opinion::Kind::differs, changed_input(snapshot)};
  if (opinion.text.empty()) {
    opinion = op.kind == OpKind::vendor ? Opinion{Opinion::Kind::none, "no other backend has it"}
                                        : second_opinion(snapshot, kernel, other_);
  }
  const std::scoped_lock lock(mutex_);
  if (opinion.kind == Opinion::Kind::differs) {
    report(snapshot, kernel, opinion);
  }
  if (opinion.kind == Opinion::Kind::agrees) {
    ++agreed_;
  } else {
    ++passed_over_.try_emplace(op.name, 0, opinion.text).first->second.first;
  }
  return true;
}

void Comparison::pass_over_compiled() {
  constexpr const char* kWhy = "a fused kernel or a subgraph; `tenon conform` checks those";
  const std::scoped_lock lock(mutex_);
  ++passed_over_.try_emplace("compiled code", 0, kWhy).first->second.first;
}

void Comparison::report(const Snapshot& snapshot, const TenonKernel& kernel,
                        const Opinion& opinion) {
  const Job& job = snapshot.job;
  const std::string headline = fmt::format("{} in {} on {} differs from {}", job.call.op.name,
                                           job.dtype, job.device.label, other_.label);
  if (differed_++ == 0) {
    first_difference_ = headline;
  }
  std::vector<std::string> places;
  for (const std::string& name : enclosing_names()) {
    // Escaped, and without the quotes.
    const std::string quoted = fmt::format("{:?}", name);
    places.push_back(quoted.substr(1, quoted.size() - 2));
  }
  fail("TENON_COMPARE: {}\n  {}\n  in     {}, after {} calls that agreed{}\n  {}", headline,
       opinion.text, fmt::to_string(fmt::join(places, " > ")), agreed_, snapshot.describe(),
       save(snapshot, kernel, opinion));
}

std::string Comparison::save(const Snapshot& snapshot, const TenonKernel& kernel,
                             const Opinion& opinion) {
  const Op& op = snapshot.job.call.op;
  const DType dtype = snapshot.job.dtype;
  const fs::path path =
      folder_ / fmt::format("compare.{}.{}.{}.safetensors", op.name, dtype, getpid());
  if (op.kind == OpKind::vendor) {
    return "not saved: conformance has no oracle for a vendor's op";
  }
  if (saved_.contains({&op, dtype})) {
    return fmt::format("not saved: {} holds an earlier call", shell_word(path));
  }
  try {
    snapshot.save(path, kernel, opinion.expected);
  } catch (const std::exception& error) {
    return fmt::format("not saved: {}. Name another folder in TENON_COMPARE_DIR.", error.what());
  }
  saved_.emplace(&op, dtype);
  const DeviceState& device = snapshot.job.device;
  const std::optional<std::string> options = environment("TENON_OPTIONS");
  return fmt::format("replay: TENON_BACKEND={}{} tenon replay {}",
                     shell_word(fmt::format("{}:{}", device.source.path.string(), device.index)),
                     options ? " TENON_OPTIONS=" + shell_word(*options) : "", shell_word(path));
}

void Comparison::print_summary() {
  const std::scoped_lock lock(mutex_);
  std::string text =
      fmt::format("tenon: compare: {} kernel calls agreed with {}, and {} differed.\n", agreed_,
                  other_.label, differed_);
  if (differed_ > 0) {
    text += fmt::format("  The first: {}.\n", first_difference_);
  }
  for (const auto& [op, calls] : passed_over_) {
    text += fmt::format("  Not compared: {} of {}: {:?}\n", calls.first, op, calls.second);
  }
  if (agreed_ + differed_ == 0) {
    text += "  Nothing was compared. Does TENON_BACKEND name another backend, with kernels?\n";
  }
  std::fputs(text.c_str(), stderr);
}

}  // namespace tenon::detail

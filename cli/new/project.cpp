#include "new/project.hpp"

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <tenon/error.hpp>

#include "io/files.hpp"
#include "runner/child_process.hpp"
#include "runtime/fail.hpp"
#include "runtime/plugin.hpp"
#include "runtime/shared_object.hpp"

namespace tenon::cli {
namespace {

namespace fs = std::filesystem;
using detail::fail;

constexpr size_t kLongestName = 64;

void check_name(const std::string& name) {
  const auto refuse = [&](const std::string& reason) {
    fail<SetupError>("\"{}\" cannot name a backend: {}", name, reason);
  };
  if (name.find('/') != std::string::npos) {
    refuse("it is a path. Run `tenon new NAME` in the folder that should hold the project");
  }
  if (!detail::is_plugin_name(name)) {
    refuse("a name is lower-case letters, digits and _, with a letter first");
  }
  if (name.size() > kLongestName) {
    refuse(fmt::format("it is longer than {} characters", kLongestName));
  }
  if (name.ends_with('_')) {
    refuse("the name of its wheel could not end in _");
  }
  if (name == "sdk") {
    refuse("its wheel would be tenon-sdk, and replace Tenon's own");
  }
  const fs::path installed = detail::library_folder() / "tenon" / ("libtenon_" + name + ".so");
  if (fs::exists(installed)) {
    refuse(fmt::format("the installed {} has that name", installed.string()));
  }
}

std::string filled_in(std::string text, const std::string& name, Language language) {
  const std::string release = TENON_VERSION;
  const std::pair<std::string, std::string> fields[] = {
      {"@NAME@", name},
      {"@LANGUAGE@", language == Language::c ? "C" : "CXX"},
      {"@EXTENSION@", language == Language::c ? "c" : "cpp"},
      {"@TENON_VERSION@", release.substr(0, release.rfind('.'))}};
  for (const auto& [field, value] : fields) {
    for (size_t at = text.find(field); at != std::string::npos; at = text.find(field, at)) {
      text.replace(at, field.size(), value);
    }
  }
  return text;
}

/// A hidden folder in the working directory, so that what is made in it can be renamed into place.
struct Scratch {
  Scratch() {
    if (mkdtemp(path.data()) == nullptr) {
      throw std::system_error(errno, std::generic_category());
    }
  }
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::string path = ".tenon-new-XXXXXX";
};

}  // namespace

void write_project(const std::string& name, Language language) try {
  check_name(name);
  if (fs::exists(fs::symlink_status(name))) {
    fail<SetupError>("./{} exists, and nothing is overwritten. Move it, or choose another name",
                     name);
  }
  // Ctrl-C would leave the scratch folder behind, and the work takes only a moment.
  conformance::catch_interrupts();
  const Scratch scratch;
  const fs::path draft = fs::path(scratch.path) / name;
  for (const auto& [path, text] : template_files()) {
    const std::string_view group = path.substr(0, path.find('/'));
    if (group == "common" || group == (language == Language::c ? "c" : "cpp")) {
      const fs::path target = draft / path.substr(group.size() + 1);
      const std::string contents = filled_in(std::string(text), name, language);
      fs::create_directories(target.parent_path());
      io::detail::AtomicFile file(target);
      file.write(contents.data(), contents.size());
      file.commit();
    }
  }
  // This fails if a file, or a folder that holds any, has taken the name since.
  fs::rename(draft, name);
} catch (const std::system_error& error) {
  fail<SetupError>("cannot write ./{}: {}", name, error.code().message());
}

}  // namespace tenon::cli

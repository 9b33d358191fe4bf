// One entry for each parser of ours.
#include "targets.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <sstream>
#include <tenon/export.hpp>

#include "dispatch/vendor_signature.hpp"
#include "io/header.hpp"
#include "program/checksum.hpp"
#include "reports/formats.hpp"
#include "runtime/backend_lists.hpp"
#include "runtime/discovery.hpp"
#include "runtime/plugin_options.hpp"

namespace tenon::fuzz {
namespace {

using namespace std::string_literals;

const std::string kProgramFile =
    TENON_SOURCE_DIR "/tests/compatibility/formats/1.0/program_cxx.tenon";

void expect(bool holds, const char* promise) {
  if (!holds) {
    throw std::logic_error(promise);
  }
}

/// The path of a file in memory, which the next call writes over.
std::string file_with(const std::string& bytes) {
  static const int file = memfd_create("input", MFD_CLOEXEC);
  expect(
      ftruncate(file, 0) == 0 && pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
      "the input can be written");
  return "/proc/self/fd/" + std::to_string(file);
}

template <class Refusal>
bool succeeds(const auto& parse) {
  try {
    parse();
    return true;
  } catch (const Refusal& refusal) {
    expect(*refusal.what() != '\0', "a refusal has a message");
    return false;
  }
}

/// One that starts with a brace is a header, a newline and the data, and gets its length here.
bool safetensors(const std::string& input) {
  std::string bytes = input;
  if (input.starts_with('{')) {
    const uint64_t length = std::min(input.find('\n'), input.size() - 1) + 1;
    bytes.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
  }
  const std::string path = file_with(bytes);
  succeeds<io::FormatError>([&] { io::load_checkpoint(path); });
  return succeeds<io::FormatError>([&] {
    int64_t loaded = 0;
    for (const auto& [name, tensor] : io::load_file(path, host_device()).tensors) {
      loaded += tensor.numel() * tensor.element_size();
    }
    expect(loaded < std::ssize(bytes), "tensors take no more memory than their file");
  });
}

/// A description, which gets the right checksum and the tensors of the stored program.
bool program(const std::string& input) {
  static const io::detail::Header stored = read_header(io::detail::InputFile(kProgramFile));
  static const std::string data = contents_of(kProgramFile).substr(stored.data_offset);
  io::Metadata metadata = stored.metadata;
  metadata["tenon.program"] = input;
  metadata["tenon.program.crc32"] = std::to_string(detail::checksum(input));
  std::string header;
  return succeeds<ValueError>([&] { header = encode_header(stored.entries, metadata); }) &&
         succeeds<io::FormatError>([&] {
           const auto loaded = ExportedProgram::load(file_with(header + data), host_device());
           loaded.inputs();
           loaded.outputs();
           loaded.named_parameters();
           loaded.named_buffers();
         });
}

bool waivers(const std::string& input) {
  return succeeds<SetupError>([&] {
    for (const conformance::Waiver& waiver : conformance::read_waivers(file_with(input))) {
      expect(!waiver.pattern.empty() && !waiver.reason.empty(), "a waiver has both parts");
      expect(waiver.reason.find_first_of("\n\r\x1b") == std::string::npos, "a reason is printable");
      waiver.matches("kernel.add.float32.contiguous");
    }
  });
}

bool report(const std::string& input) {
  using namespace conformance;
  Report read;
  if (!succeeds<SetupError>([&] { read = read_report(file_with(input)); })) {
    return false;
  }
  const Assessment assessment(read, &read);
  to_junit(assessment);
  to_html(assessment);
  expect(read_report(file_with(to_json_text(assessment))).records.size() == read.records.size(),
         "a report that is written again has the same cases");
  return true;
}

bool backend_name(const std::string& input) {
  // A path stays inside the empty working directory, as a library that it led to would be loaded.
  if (input.starts_with('/') || input.find("..") != std::string::npos) {
    return false;
  }
  return succeeds<SetupError>([&] {
    const detail::Backend found = detail::find_backend(input);
    expect(input.substr(0, input.find(':')) == found.plugin.name, "a name finds that plugin");
    expect(found.index >= 0 && found.index < found.plugin.device_count(), "the device exists");
  });
}

/// TENON_OPTIONS, as sim and npu take it.
bool options(const std::string& input) {
  static std::array plugins = {detail::find_plugin("sim"), detail::find_plugin("npu")};
  setenv(detail::kOptionsVariable, input.c_str(), 1);
  const bool is_taken = succeeds<Error>([] {
    std::ranges::for_each(plugins, detail::load_options);
    detail::check_listed_plugins();
  });
  unsetenv(detail::kOptionsVariable);
  return is_taken;
}

bool signature(const std::string& input) {
  std::optional<detail::VendorSignature> read;
  if (!succeeds<Error>([&] { read.emplace(input); })) {
    return false;
  }
  const detail::VendorSignature again(read->name + read->parameters_with_defaults);
  expect(again.parameters_with_defaults == read->parameters_with_defaults,
         "a signature reads back as it is printed");
  return true;
}

}  // namespace

std::string contents_of(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

std::vector<Target> all_targets() {
  const std::string checkpoint =
      R"({"__metadata__":{"tenon.format_version":"1","tenon.part.m":"","tenon.number.m.lr":"0.5",)"
      R"("tenon.complex128.m.z":""},"m.z":{"dtype":"F64","shape":[1,2],"data_offsets":[0,16]},)"
      R"("m.b":{"dtype":"BOOL","shape":[2,1],"data_offsets":[16,18]},)"
      R"("m.none":{"dtype":"BF16","shape":[3,0,5],"data_offsets":[18,18]}})"
      "\n0123456789abcdefgh";
  const io::detail::InputFile stored_program(kProgramFile);
  return {
      {"safetensors", safetensors, {checkpoint, "\2\0\0\0\0\0\0\0{}"s}},
      {"program", program, {read_header(stored_program).metadata.at("tenon.program")}},
      {"waivers",
       waivers,
       {"version 1\n# why\nkernel.erf.float16.*\terratum 114\r\n*.sort.int?4.* bug #2 # old\n",
        "\xef\xbb\xbfop.*\xc2\xa0slow\r"}},
      {"report",
       report,
       {contents_of(TENON_SOURCE_DIR "/tests/compatibility/formats/1.0/report.json")}},
      {"backend", backend_name, {"cpu", "cpu:0", "sim:1", "npu", "reference:0"}},
      {"options",
       options,
       {"sim.memory=64M, sim.delay=3,,sim.uncached=true", "npu.factors=bfloat16"}},
      {"signature",
       signature,
       {"pick(x, centre?; at: ints = [0, 2], wrap: bool = false, n: int = -3) -> out, i: int64",
        "scaled(a: wide, b; scale: float = 1.5) -> out"}},
  };
}

}  // namespace tenon::fuzz

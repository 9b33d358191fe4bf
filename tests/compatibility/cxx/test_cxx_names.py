"""The C++ API still has all that names.txt promises, and nothing that it does not."""

import hashlib
import re
from pathlib import Path

import pytest
from public_api import Headers
from records import check

HERE = Path(__file__).parent


def macros_in(text):
    for name, parameters in re.findall(r"(?m)^#define (\w+)(\(.*?\))?", text):
        if f"#undef {name}\n" not in text:
            yield f"macro {name}{parameters}"


def included_by(name, texts):
    found = set()
    for included in re.findall(r"#include <(tenon/.*\.hpp)>", texts[name]):
        found |= {included} | included_by(included, texts)
    return found


def test_the_public_names_are_the_recorded_ones(prefix, header_names, headers):
    texts = {name: (prefix / "include" / name).read_text() for name in header_names}
    lines = headers.promises() | {f"<{name}>" for name in header_names}
    lines |= {f"<{name}> is in <tenon/tenon.hpp>" for name in included_by("tenon/tenon.hpp", texts)}
    lines |= {macro for text in texts.values() for macro in macros_in(text)}
    hidden = headers.hidden_types()
    assert [line for line in lines if hidden.intersection(re.findall(r"\w+", line))] == []
    check(HERE / "names.txt", lines)


def test_the_helpers_of_the_sdk_have_the_recorded_signatures(clang, prefix):
    include = prefix / "include"
    names = sorted(f"<{file.relative_to(include)}>" for file in include.glob("tenon/sdk/*.hpp"))
    helpers = Headers(clang, "".join(f"#include {name}\n" for name in names), [include])
    check(HERE / "sdk_names.txt", helpers.promises() | set(names))


def test_the_programs_of_earlier_releases_are_unchanged():
    files = HERE.glob("program_*.cpp")
    digests = [f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}" for file in files]
    check(HERE / "programs.txt", digests)


HEADER = """
#define SETTING(name, initial) public: void name(int value); private: int name##_ = initial
namespace tenon {
namespace detail {
struct Base { int weight, bias; };
template <class T> struct Layer : Base { T forward(T x) const; };
void destroy();
}
using Conv = detail::Layer<float>;
enum class Mode { fast, exact };
inline constexpr int kLimit = 16;
struct Settings { int size = 1; bool flag = false; };
class ConvOptions { SETTING(stride, 1); };
class Tensor {
 public:
  Tensor(int count);
  virtual void train();
  int size(int dim) const { return 0; }
  /// Internal.
  void* header();
 protected:
  void update();
 private:
  int rank_;
};
namespace nn { Tensor add(Tensor self, double alpha = 1); }
}
"""


def promises(clang, old="", new=""):
    assert old in HEADER
    return Headers(clang, HEADER.replace(old, new, 1)).promises()


@pytest.fixture(scope="module")
def before(clang):
    return promises(clang)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (" add(", " plus("),
        ("namespace nn", "namespace optim"),
        ("Tensor add", "void add"),
        ("double alpha", "float alpha"),
        ("alpha = 1", "alpha = 2"),
        ("alpha = 1", "alpha"),
        ("self, double", "self, int other, double"),
        ("(int dim) const", "(int dim)"),
        ("Tensor(int", "explicit Tensor(int"),
        ("virtual void train()", "void train()"),
        ("void update();", ""),
        ("SETTING(stride, 1);", "SETTING(stride, 1); virtual void reset() = 0;"),
        ("void update();", "void update(); Tensor(const Tensor&) = delete;"),
        ("  int size(", " private: int size("),
        ("  int size(", "/// Internal.\n int size("),
        ("fast, exact", "exact, fast"),
        ("kLimit = 16", "kLimit = 8"),
        ("int size = 1;", "int first; int size = 1;"),
        ("flag = false", "flag = true"),
        ("stride, 1", "stride, 2"),
        ("weight, bias", "weight"),
        ("T forward", "T call"),
        ("Layer<float>", "Layer<double>"),
    ],
)
def test_a_break_takes_a_line_away(clang, before, old, new):
    assert before - promises(clang, old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("alpha = 1", "alpha = 1, bool exact = false"),
        ("void update();", "void update(); void update(int steps);"),
        ("fast, exact", "fast, exact, safe"),
        ("flag = false;", "flag = false; int last = 0;"),
        ("weight, bias", "scale, weight, bias"),
    ],
)
def test_an_addition_only_adds_lines(clang, before, old, new):
    assert promises(clang, old, new) > before


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("double alpha", "double scale"),
        ("Tensor self", "::tenon::Tensor\n   self"),
        ("{ return 0; }", ";"),
        ("void* header()", "int header()"),
        ("int rank_", "long dimensions_"),
        ("void destroy()", "int release()"),
    ],
)
def test_what_is_not_promised_may_change(clang, before, old, new):
    assert promises(clang, old, new) == before

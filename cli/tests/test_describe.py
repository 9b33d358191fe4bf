"""`tenon ops --describe` and `--missing`."""

import re
from pathlib import Path

import pytest

OPS_HEADER = Path(__file__).parents[2] / "sdk_include/tenon/ops.h"
OPS = [name.lower() for name in re.findall(r"#define TENON_OP_(\w+)", OPS_HEADER.read_text())]


def skeleton(shell, op, language):
    """The kernel and its entry."""
    text = shell(f"tenon ops --describe {op} --lang {language}")
    assert text.startswith(f"{op}(")
    assert text.endswith(f"tenon conform --op {op}\n")
    return re.search(r"`tenon new`:\n(.*)Its entry in the table:\n(.*)Check", text, re.S).groups()


def build(shell, language, skeletons):
    """Selects a new project that has these kernels in place of its own."""
    shell(f"tenon new acme --lang {language}")
    source = shell.folder / f"acme/src/kernels.{language}"
    kernels, entries = map("".join, zip(*skeletons, strict=True))
    text = source.read_text()
    text = re.sub(
        r"^(void|static TenonStatus) copy_kernel.*New kernels go here.*?$",
        lambda _: kernels,
        text,
        flags=re.S | re.M,
    )
    text = re.sub(
        r" +\{TENON_KERNEL.*New entries go here[^\n]*", lambda _: entries, text, flags=re.S
    )
    source.write_text(text)
    flags = (
        "-Werror -Wshadow -Wno-unused-variable -Wno-unused-but-set-variable -Wno-unused-function"
    )
    shell(f"cd acme; CFLAGS='{flags}' CXXFLAGS='{flags}' cmake -B build -DCMAKE_BUILD_TYPE=None")
    shell("cmake --build acme/build -j")
    shell.environment["TENON_BACKEND"] = str(shell.folder / "acme/build/libtenon_acme.so")


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_every_ops_skeleton_compiles_takes_its_operands_and_says_that_it_is_not_written(
    shell, language
):
    build(shell, language, [skeleton(shell, op, language) for op in OPS])
    # In a 16-bit float, an operand that is `wide` has another type than T.
    dtypes = "--dtype bfloat16,int8,int32,float32" if language == "cpp" else ""
    rows = shell(f"tenon bench --size tiny {dtypes}", status=1)
    for op in OPS:
        assert re.search(rf"^{op} .*FAILED: .*\b{op} is not written yet", rows, re.M), rows


def test_filled_in_skeletons_conform(shell):
    bodies = {
        "lt": "return a < b;",
        "floor": "return std::floor(x);",
        "where": """for (int64_t i = 0; i < count; ++i) {
                      out[i] = sdk::convert<T>(sdk::widen(condition[i]) ? a[i] : b[i]);
                    }""",
        "argmax": """for (int64_t line = 0; line < outer * inner; ++line) {
                       const auto at = [&](int64_t j) {
                         return sdk::widen(x[(line / inner * length + j) * inner + line % inner]);
                       };
                       int64_t best = 0;
                       for (int64_t j = 1; j < length; ++j) {
                         best = sdk::precedes(at(best), at(j)) ? j : best;
                       }
                       out[line] = best;
                     }""",
        "matmul_bias": """const int64_t k = b.size(0), n = b.size(1);
                          for (int64_t i = 0; i < out.numel(); ++i) {
                            auto sum = sdk::widen(bias(i % n));
                            for (int64_t p = 0; p < k; ++p) {
                              sum += sdk::widen(a(i / n, p)) * sdk::widen(b(p, i % n));
                            }
                            out[i] = sdk::convert<T>(sum);
                          }""",
    }
    skeletons = []
    for op, body in bodies.items():
        kernel, entry = skeleton(shell, op, "cpp")
        # These two index by Array alone, which takes any strides.
        strided = (
            entry.replace("CONTIGUOUS", "STRIDED") if op in ("where", "matmul_bias") else entry
        )
        skeletons.append((re.sub(r"throw sdk::Failure.*", body, kernel), strided))
    build(shell, "cpp", skeletons)
    assert " 0 failed" in shell(
        f"tenon conform --tier kernel --level smoke --op {','.join(bodies)}"
    )


def words(text):
    return " ".join(text.split())


def test_a_composite_and_a_decomposition_name_their_kernels(shell):
    # Describing loads no backend of the user's, so it helps with a broken one too.
    shell.environment["TENON_BACKEND"] = "no_such_backend"
    assert "the kernels of abs, add, div." in words(shell("tenon ops --describe softsign"))
    assert "matmul_bias" in shell("tenon ops --describe linear")
    assert "exp" in words(shell("tenon ops --describe softmax")).partition("kernels of")[2]
    assert "An exercise: only conformance has" in shell("tenon ops --describe lobpcg")
    assert "use no kernel" in words(shell("tenon ops --describe transpose"))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("matmull", "matmul"),
        ("sotfmax", "softmax"),
        ("LayerNorm", "layer_norm"),
        ("TENON_OP_GELU", "gelu"),
        ("aten::relu", "relu"),
        ("adam", "adam_step"),
    ],
)
def test_a_near_miss_gets_a_suggestion(shell, typed, meant):
    assert f"Did you mean {meant}?" in shell.refusal(f"tenon ops --describe {typed}")


def test_a_wrong_call_gives_one_message(shell):
    assert "no such op. `tenon ops`" in shell.refusal("tenon ops --describe qqqqqqq")
    assert "it is empty" in shell.refusal("tenon ops --describe ''")
    assert "--describe" in shell.refusal("tenon ops --lang c")
    assert "--missing" in shell.refusal("tenon ops --describe add --missing")


def test_an_optional_op_without_a_kernel_has_nothing_to_check(shell):
    assert "no kernel for this optional op" in shell.refusal(
        "TENON_BACKEND=sim tenon conform --op qr"
    )


def test_missing_lists_the_dtypes_that_no_kernel_serves(shell):
    # It has add and mul in float32, and no copy through which to widen.
    listing = shell("TENON_BACKEND=$BUILD/samples/libtenon_minimal.so tenon ops --missing")
    assert re.search(r"^add +bool, integers, float16, bfloat16, float64$", listing, re.M)
    assert re.search(r"^exp +floats$", listing, re.M)
    assert "relu" not in listing
    assert "39 of 39 primitives" in listing
    assert re.search(r"^Optional, and on the host without a kernel: qr, chol", listing, re.M)
    assert shell("TENON_BACKEND=reference tenon ops --missing").startswith("No primitive runs")

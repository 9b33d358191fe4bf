"""A plugin in another language, which knows the ABI only as it has restated it, works."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from shlex import quote

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
SAMPLE = ROOT / "samples/rust_plugin"
ABI = (SAMPLE / "src/abi.rs").read_text()
TARGET = Path(os.environ["TENON_BINARY_DIR"]) / "compatibility/rust"
CARGO, CC = Path(os.environ["CARGO"]), os.environ["CC"]
# The tables that the sample ends early, and the first field that each leaves out.
ENDS_BEFORE = {"TenonDeviceTable": "open", "TenonAllocatorTable": "memory_info"}


def release_in(text):
    found = re.search(r"(\d+)\.(\d+)", text)
    return tuple(map(int, found.groups())) if found else ()


@pytest.fixture
def rust(shell):
    """A shell with Rust on its PATH, which links with the build's compiler."""
    needed = re.search(r'rust-version = "(.*)"', (SAMPLE / "Cargo.toml").read_text())[1]
    version = subprocess.getoutput(f"{quote(str(CARGO))} --version") if CARGO.is_file() else ""
    if not version.startswith("cargo ") or release_in(version) < release_in(needed):
        pytest.skip(f"it needs cargo {needed} or later, which ./dev test installs")
    shell.environment["PATH"] += f":{CARGO.parent}"
    shell.environment["RUSTC"] = str(CARGO.with_name("rustc"))
    shell.environment["CARGO_ENCODED_RUSTFLAGS"] = f"-Clinker={CC}"
    shell.environment["CARGO_TARGET_DIR"] = str(TARGET)
    return shell


def cargo(command):
    manifest = quote(str(SAMPLE / "Cargo.toml"))
    return f"{quote(str(CARGO))} {command} --frozen --manifest-path {manifest}"


@pytest.fixture
def plugin(rust):
    """A shell in which the sample is the backend."""
    rust(cargo("build --release"))
    rust.environment["TENON_PLUGIN_PATH"] = str(TARGET / "release")
    rust.environment["TENON_BACKEND"] = "rust"
    return rust


def facts_of(abi):
    """Each constant, size and offset that it states: as C spells it, and as Rust does."""
    for name in re.findall(r"^pub const (\w+):", abi, re.M):
        yield f"TENON_{name}", name
    structs = re.findall(r"^pub struct (\w+) \{(.*?)^\}", abi, re.M | re.S)
    assert len(structs) == abi.count("struct ") > 0
    for name, body in structs:
        end = ENDS_BEFORE.get(name)
        yield f"offsetof({name}, {end})" if end else f"sizeof({name})", f"size_of::<{name}>()"
        yield f"_Alignof({name})", f"align_of::<{name}>()"
        for field in re.findall(r"pub ([\w#]+):", body):
            in_c = field.removeprefix("r#")
            yield f"offsetof({name}, {in_c})", f"std::mem::offset_of!({name}, {field})"
            yield f"sizeof((({name}*)0)->{in_c})", f"width(|s: &{name}| &s.{field})"


def compare_with_header(rust, abi, status):
    """Rust prints its figures as assertions, which a C compiler holds against the header."""
    lines = [
        f'println!(r#"_Static_assert({in_c} == {{}}, "{in_c}");"#, {in_rust});'
        for in_c, in_rust in facts_of(abi)
    ]
    width = "fn width<S, F>(_: fn(&S) -> &F) -> usize { size_of::<F>() }"
    (rust.folder / "facts.rs").write_text("\n".join([abi, width, "fn main() {", *lines, "}"]))
    rust('"$RUSTC" --edition 2024 "$CARGO_ENCODED_RUSTFLAGS" facts.rs && ./facts > facts.c')
    folders = f"-I {quote(str(ROOT / 'sdk_include'))} -I {quote(os.environ['TENON_DLPACK_DIR'])}"
    return rust(f"{quote(CC)} -fsyntax-only {folders} -include tenon/plugin.h facts.c", status)


def test_its_constants_sizes_and_offsets_are_the_headers(rust):
    compare_with_header(rust, ABI, status=0)


def test_a_wrong_constant_width_or_order_would_be_noticed(rust):
    wrong = (
        ABI.replace("OP_ADD: u32 = 5", "OP_ADD: u32 = 6")
        .replace("pub numerics: u32", "pub numerics: u16")
        .replace("flags: u16,\n    pub dtype: u16", "dtype: u16,\n    pub flags: u16")
    )
    errors = compare_with_header(rust, wrong, status=1)
    for fact in ("TENON_OP_ADD", "->numerics", "offsetof(TenonTensor, flags)"):
        assert fact in errors


def test_bad_calls_and_panics_become_statuses(rust):
    assert re.search(r"ok\. [1-9]\d* passed", rust(cargo("test")))


def test_it_keeps_the_rules_and_every_kernel_conforms(plugin):
    output = plugin("tenon conform --tier runtime,kernel")
    assert int(re.search(r"^(\d+) passed, 0 failed", output, re.M)[1]) > 4000


def test_a_model_trains_on_it_alone_as_on_the_reference(plugin):
    train = f"PYTHONPATH=$BUILD/python {quote(sys.executable)} {quote(str(HERE / 'train.py'))}"
    device, losses = json.loads(plugin(f"TENON_FALLBACK=error TENON_VALIDATE=1 {train}"))
    _, expected = json.loads(plugin(f"TENON_BACKEND=reference {train}"))
    assert device == "rust:0"
    assert losses == pytest.approx(expected, rel=1e-4)
    assert losses[-1] < losses[0] / 10

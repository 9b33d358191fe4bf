"""The files that `tenon conform` writes, as parsers other than Tenon's own read them."""

import json
import os
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from safetensors import safe_open

BUILD = Path(os.environ["TENON_BINARY_DIR"])
# The text of the fault `markup`, with what is not printable spelt out.
MARKUP = 'Emulated </pre><script>alert("&\'")</script>]]> \\x1b\\xff\\xef\\xbf\\xbfé'


def conform(folder, fault, flags):
    environment = {
        "FAULT": fault,
        "FAULT_BASE": BUILD / "lib/tenon/libtenon_reference.so",
        "TENON_BACKEND": BUILD / "faulty_plugins/libtenon_faulty.so",
        "TMPDIR": folder,
    }
    command = [BUILD / "bin/tenon", "conform", *flags.split()]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    (folder / "w.txt").write_text("op.neg.float32.sample0 <b>known</b>\n")
    flags = "--op neg,abs,exp --dtype float32 --seed 9 --waivers w.txt"
    ran = conform(folder, "markup", flags + " --json r.json --junit r.xml --html r.html")
    assert ran.returncode == 1, ran.stderr
    counts = [int(part.split()[0]) for part in ran.stdout.splitlines()[-1].split(",")]
    return folder, dict(zip(["passed", "failed", "skipped", "waived"], counts, strict=True))


def test_json_names_each_case_and_what_was_checked(run):
    folder, counts = run
    report = json.loads((folder / "r.json").read_text(encoding="utf-8"))
    assert (report["format"], report["version"]) == ("tenon.conformance", 1)
    assert report["device"]["name"] == report["plugin"]["version"] == MARKUP
    assert (report["plan"]["level"], report["plan"]["seed"]) == ("default", 9)
    assert "emulated" in report["verdict"]["text"]
    outcomes = {r["prefix"] + name: r["outcome"] for r in report["cases"] for name in r["names"]}
    listed = conform(folder, "markup", "--op neg,abs,exp --dtype float32 --seed 9 --list")
    assert sorted(outcomes) == sorted(listed.stdout.split())
    for outcome in ("passed", "failed", "waived"):
        assert list(outcomes.values()).count(outcome) == counts[outcome] > 0


def test_junit_agrees_with_the_last_line(run):
    folder, counts = run
    suite = ElementTree.parse(folder / "r.xml").find("testsuite")
    assert len(suite.findall("testcase")) == int(suite.get("tests")) == sum(counts.values())
    assert len(suite.findall("*/failure")) == int(suite.get("failures")) == counts["failed"]
    assert len(suite.findall("*/skipped")) == counts["skipped"] + counts["waived"]
    assert MARKUP in suite.find("*/failure").get("message")
    assert "emulated" in suite.find("*/property[@name='verdict']").get("value")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


def test_html_keeps_text_as_text_and_needs_no_other_file(run):
    folder, counts = run
    page = Page((folder / "r.html").read_text(encoding="utf-8"))
    assert page.tags.count("script") == 1
    assert page.tags.count("pre") == counts["failed"]
    assert MARKUP in page.text
    assert "<b>known</b>" in page.text
    assert "FAIL on an emulated device" in page.text
    assert any(name == "title" and MARKUP in value for name, value in page.attributes)
    assert all(value[0] == "#" for name, value in page.attributes if name in ("src", "href"))


def read_safetensors(path):
    with safe_open(path, "numpy") as file:
        return file.metadata(), {name: file.get_tensor(name) for name in file.offset_keys()}


def test_exported_results_are_numpys(tmp_path):
    # Its kernels for these ops fail, so the results cannot have come from them.
    ran = conform(
        tmp_path, "markup", "--op neg --dtype float32 --tier kernel --level smoke --export out"
    )
    files = list((tmp_path / "out").iterdir())
    assert f"Exported {len(files)} cases" in ran.stdout
    assert files
    for path in files:
        metadata, tensors = read_safetensors(path)
        assert (metadata["op"], metadata["name"]) == ("neg", path.stem)
        np.testing.assert_array_equal(tensors["expected.out"], -tensors["input.x"])


def test_an_export_has_bounds_gradients_and_expected_failures(tmp_path):
    backward = "op.exp.float32.sample0_backward"
    bad_index = "kernel.gather.float32.sample0_in1_index_negative"
    conform(tmp_path, "none", f"--case {backward},{bad_index} --export .")
    _, tensors = read_safetensors(tmp_path / f"{backward}.safetensors")
    wanted = np.exp(tensors["input.x"].astype(np.float64)) * tensors["input.(gradient)"]
    np.testing.assert_allclose(tensors["exact.(gradient of x)"], wanted, rtol=1e-12)
    error = np.abs(tensors["expected.(gradient of x)"] - wanted)
    assert (error <= tensors["bound.(gradient of x)"]).all()
    metadata, tensors = read_safetensors(tmp_path / f"{bad_index}.safetensors")
    assert metadata["expected_status"] != "0"
    assert tensors["input.index"].min() == -1

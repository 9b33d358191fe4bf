"""From `tenon new` to a model that trains on the vendor's installed wheel."""

import re
import shutil

import pytest


@pytest.fixture(scope="module")
def plugin(machine, venv, site, work):
    """The environment is not activated, and pip isolates the build."""
    machine.run(venv / "bin/tenon", "new", "acme", cwd=work)
    machine.with_package_index().run(venv / "bin/pip", "install", work / "acme")
    shutil.rmtree(work / "acme")
    yield site / "tenon_plugins/libtenon_acme.so"
    machine.run(venv / "bin/pip", "uninstall", "--yes", "tenon-acme")


@pytest.fixture
def user(activated, plugin):
    return activated.having(TENON_BACKEND="acme")


def install_copy(plugin, site):
    """As `pip install --target` leaves it, under a name that no other folder has."""
    (site / "other-1.dist-info").mkdir()
    (site / "tenon_plugins").mkdir()
    shutil.copy(plugin, site / "tenon_plugins/libtenon_other.so")


def test_the_plugin_exports_its_entry_point_alone(machine, plugin):
    assert machine.exports_of(plugin) == ["tenon_plugin_init"]


def test_the_command_finds_it_and_it_passes(user, plugin):
    assert f"acme  {plugin}\n" in user.run("tenon", "backends")
    user.run_apart("tenon", "conform", "--level", "smoke")


def test_a_cpp_program_of_the_same_environment_finds_it(user, plugin, site):
    assert f"acme  {plugin}\n" in user.run(site / "tenon/bin/tenon", "backends")


def test_a_model_trains_on_it(user, site):
    assert user.run("python", "-c", "import tenon; print(tenon.ones(1).device)") == "acme:0\n"
    script = site / "tenon/share/doc/tenon/samples/models/train_transformer.py"
    sizes = ("--steps=40", "--length=3", "--width=16", "--depth=1", "--batch=16", "--lr=0.02")
    output = user.run_apart("python", script, *sizes)
    first, *_, last = map(float, re.findall(r"loss (\S+)", output))
    # A guess among ten digits costs log(10) = 2.3.
    assert first > 2 and last < 1.5, output


# The copy is found if it is refused for its name.
FOUND, NOT_FOUND = "the plugin in it is named acme", "no libtenon_other.so in"
USE_OTHER = "import tenon; tenon.device('other')"


def test_plugins_are_found_anywhere_on_the_import_path(activated, plugin, tmp_path):
    install_copy(plugin, tmp_path)
    user = activated.having(PYTHONPATH=tmp_path, TENON_BACKEND="other")
    assert FOUND in user.run("python", "-c", USE_OTHER, status=1)
    assert FOUND in user.run("tenon", "ops", status=2)


@pytest.mark.parametrize(
    "command", [("-c", USE_OTHER), ("-m", "script"), ("script.py",)], ids=["-c", "-m", "script"]
)
def test_the_working_directory_is_not_searched(activated, plugin, tmp_path, command):
    install_copy(plugin, tmp_path)
    (tmp_path / "script.py").write_text(USE_OTHER)
    assert NOT_FOUND in activated.run("python", *command, cwd=tmp_path, status=1)


def test_the_scripts_folder_is_not_searched(activated, plugin, tmp_path):
    install_copy(plugin, tmp_path)
    (tmp_path / "other-1.dist-info").rmdir()
    (tmp_path / "script.py").write_text(USE_OTHER)
    assert NOT_FOUND in activated.run("python", tmp_path / "script.py", status=1)

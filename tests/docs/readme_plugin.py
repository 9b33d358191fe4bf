"""The README's plugin, built by the README's commands."""

import os

from pages import README, ROOT, blocks_of

KERNEL = "x[i] <= 0 ? 0 : x[i]"
WRONG_KERNEL = "x[i] > 0 ? x[i] : 0"


def set_out(folder, kernel=KERNEL):
    """Makes the folder stand for a checkout that has acme.c. Gives the commands that check it."""
    [source] = blocks_of(README, "c")
    assert source.text.count(KERNEL) == 1 and f"`{WRONG_KERNEL}`" in README.read_text()
    (folder / "acme.c").write_text(source.text.replace(KERNEL, kernel))
    (folder / "sdk_include").symlink_to(ROOT / "sdk_include")
    (folder / ".deps/build").mkdir(parents=True)
    dlpack = os.environ.get("TENON_DLPACK_DIR", ROOT / ".deps/build/include")
    (folder / ".deps/build/include").symlink_to(dlpack)
    [commands] = [block.text for block in blocks_of(README, "sh") if "acme.c" in block.text]
    return commands.replace("./dev exec ", "")

"""Makes packages of a finished build. It runs under the Python of the build's environment."""

import argparse
import platform
import sys
import tempfile
from pathlib import Path

from archives import write_tar_gz
from bundle import write_bundle
from licences import write_licences
from portable import Libraries
from project import VERSION, PackagingError
from python_wheel import write_wheel
from staging import copy_sdk, stage_sdk


def write_tarball(_build: Path, sdk: Libraries, work: Path, level: int) -> Path:
    root = work / f"tenon-{VERSION}-linux-{platform.machine()}"
    write_licences(root, copy_sdk(sdk, root).shipped, root / "share/licenses/tenon")
    tarball = work / f"{root.name}.tar.gz"
    write_tar_gz(root, tarball, level)
    return tarball


WRITERS = {"tarball": write_tarball, "wheel": write_wheel, "check": write_bundle}


def write_packages(build: Path, target: Path, kinds: list[str], level: int) -> None:
    target.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.resolve(), prefix=".packing-") as folder:
        work = Path(folder)
        sdk = stage_sdk(build, work / "sdk")
        plugins = sorted(file.stem.removeprefix("libtenon_") for file in sdk.folder.glob("tenon/*"))
        for kind in dict.fromkeys(kinds):
            file = WRITERS[kind](build, sdk, work, level)
            file = file.replace(target / file.name)
            print(f"{file}: {file.stat().st_size / 1e6:.1f} MB, with {', '.join(plugins)}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("target", type=Path, help="the folder that gets the packages")
    parser.add_argument("kinds", nargs="+", choices=WRITERS)
    parser.add_argument(
        "--level", type=int, choices=range(10), default=6, help="how hard to deflate"
    )
    options = parser.parse_args()
    try:
        write_packages(options.build.resolve(), options.target, options.kinds, options.level)
    except (PackagingError, OSError) as error:
        print(f"package: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())

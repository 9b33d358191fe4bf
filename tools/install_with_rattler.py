"""Installs conda-forge packages where there is no conda client.

Usage: install_with_rattler.py PREFIX SPEC...
"""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def install_into(prefix: str, specs: list[str]) -> None:
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, execute_link_scripts=True, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(install_into(sys.argv[1], sys.argv[2:]))
    # rattler's threads outlive the call, and now and then crash a Python that is shutting down.
    os._exit(0)

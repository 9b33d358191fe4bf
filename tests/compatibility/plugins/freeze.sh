#!/bin/sh
# freeze.sh VERSION copies the SDK's headers into the folder VERSION, and records the checksums of
# all that is there. It is for a version that is about to be released: never run it for an old one.
set -eu
cd "$(dirname "$0")"
if [ $# -ne 1 ] || [ ! -d "$1/c" ]; then
  echo "usage: freeze.sh VERSION, where $PWD/VERSION has plugins to freeze with the headers" >&2
  exit 2
fi
rm -rf "$1/include"
mkdir "$1/include"
cp -R ../../../sdk_include/tenon "$1/include"
find "$1" -type f | LC_ALL=C sort | xargs sha256sum >"$1.sha256"

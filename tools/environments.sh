# shellcheck shell=bash
# Keeps the conda-forge environments in .deps/ in step with their files. Sourced by ./dev, which
# defines $root, say and die.
#
# PREFIX/.specs lists what an environment was asked for. It is absent while an installation is under
# way, so one that was interrupted starts again from nothing.

: "${root:?}"
readonly rattler_requirement='py-rattler==0.30.*'

# Prints the `dependencies` of environment files, one a line.
specs_in() {
  sed -n '/^dependencies:/,/^[a-z]/ s/^ *- *\([^ #]*\).*/\1/p' "$@" | LC_ALL=C sort -u
}

# is_current PREFIX FILE...
is_current() {
  [[ -f $1/.specs && $(<"$1/.specs") == "$(specs_in "${@:2}")" ]]
}

# only_adds_to PREFIX FILE... succeeds if the files still ask for all that is installed.
only_adds_to() {
  [[ -f $1/.specs && -z $(specs_in "${@:2}" | LC_ALL=C comm -13 - "$1/.specs") ]]
}

set_up_rattler() {
  local venv=$1
  [[ -f $venv/.specs && $(<"$venv/.specs") == "$rattler_requirement" ]] && return
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null ||
    die "setting up needs micromamba, mamba, conda or Python 3.10 or later, and found none"
  say "found no conda client, so installing py-rattler into ${venv#"$root"/}"
  python3 -m venv --clear "$venv" ||
    die "python3 cannot make a virtual environment. Install python3-venv, or micromamba."
  "$venv/bin/python" -m pip install --quiet "$rattler_requirement" ||
    die "could not install py-rattler from PyPI"
  echo "$rattler_requirement" >"$venv/.specs"
}

# install_specs PREFIX SPEC... creates the environment, or adds to it.
install_specs() {
  local client verb=create
  [[ -d $1/conda-meta ]] && verb=install
  for client in micromamba mamba conda; do
    if command -v "$client" >/dev/null; then
      "$client" "$verb" --yes --override-channels --channel conda-forge --prefix "$@"
      return
    fi
  done
  set_up_rattler "$root/.deps/rattler"
  "$root/.deps/rattler/bin/python" "$root/tools/install_with_rattler.py" "$@"
}

# update_environment PREFIX FILE... The caller holds the lock.
update_environment() {
  local prefix=$1 files=("${@:2}") specs
  is_current "$@" && return
  say "installing ${files[*]#"$root"/} into ${prefix#"$root"/}"
  only_adds_to "$@" || rm -rf "$prefix"
  rm -f "$prefix/.specs"
  mapfile -t specs < <(specs_in "${files[@]}")
  install_specs "$prefix" "${specs[@]}" >&2 ||
    die "could not install the packages. Run the same command to try again."
  specs_in "${files[@]}" >"$prefix/.specs"
}

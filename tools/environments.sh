# shellcheck shell=bash
# Keeps the conda-forge environments in .deps/ in step with their files. Sourced by ./dev, which
# defines $root, $deps, say, die and locked.
#
# PREFIX/.specs lists what an environment was asked for. It is absent while an installation is under
# way, so one that was interrupted starts again from nothing.

: "${root:?}" "${deps:?}"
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

install_dependencies() {
  # Packages keep the dates of their files, so a build would not notice that a header was replaced.
  only_adds_to "$deps" "$@" || rm -rf "$root"/build/{release,sanitize,threads}
  update_environment "$deps" "$@"
}

has_peers() { grep -qs '^pytorch' "$deps/.specs"; }

# conda-forge lacks the first, which PyTorch's test samples import, and has no build of the others
# that can stand beside this PyTorch.
readonly pypi_packages=(expecttest==0.3.0 onnx==1.24.0 onnxruntime==1.32.0)

install_from_pypi() {
  local package
  for package in "${pypi_packages[@]}"; do
    compgen -G "$deps/lib/python*/site-packages/${package/==/-}.dist-info" >/dev/null ||
      locked python -m pip install --quiet --root-user-action ignore "$package" >&2 ||
      die "could not install $package from PyPI"
  done
}

# set_up [peers]. Once the peers are there, they stay.
set_up() {
  [[ $root != *[[:space:]]* ]] ||
    die "conda-forge's compilers do not work in a path with spaces. Move the checkout from: $root"
  local files=("$root/environment.yml")
  if [[ ${1-} == peers ]] || has_peers; then
    files+=("$root/tools/environment-peers.yml")
  fi
  is_current "$deps" "${files[@]}" || locked install_dependencies "${files[@]}"
  export PATH=$deps/bin:$PATH
  # These let clones share compiled objects, although each has a compiler of its own.
  export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1 CCACHE_COMPILERCHECK='%compiler% --version'
}

# set_up_beside NAME keeps .deps/NAME in step with tools/environment-NAME.yml.
set_up_beside() {
  local prefix=$root/.deps/$1 file=$root/tools/environment-$1.yml
  is_current "$prefix" "$file" || locked update_environment "$prefix" "$file"
}

# PoCL is large, and of no use without the translator that makes the Level Zero plugin's SPIR-V.
set_up_pocl() {
  [[ ! $(compgen -c llvm-spirv-) ]] || set_up_beside pocl
}

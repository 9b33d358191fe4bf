# shellcheck shell=bash
# `./dev bench`. Sourced by ./dev, which defines $root, $build and the functions used here.

: "${root:?}" "${build:?}"

# bench_program NAME ARGS...
bench_program() {
  build_targets "bench_$1" >&2
  "$build/benchmarks/bench_$1" "${@:2}"
}

# bench_script NAME ARGS... does not return.
bench_script() {
  exec_command python -B "$root/benchmarks/python/$1.py" "${@:2}"
}

bench_device() {
  local backend=${1-}
  set_up peers
  build_targets tenon_python ${backend:+"tenon_${backend%%:*}"} >&2
  bench_script compare "$@"
}

bench_command() {
  local group='' for_programs=() for_scripts=()
  case ${1-} in
    overhead | kernels | models | onednn | complex | transforms | linalg | compile | distributed | bridge)
      group=$1
      shift
      ;;
    device) bench_device "${@:2}" ;;
    '' | -*) ;;
    *) wrong_call "there is no benchmark group named $1" ;;
  esac
  while (($# > 0)); do
    [[ -n ${2-} ]] || wrong_call "bench takes --rounds N, --filter TEXT, --threads N and --chart FILE"
    [[ $1 != --filter || $group ]] || wrong_call "--filter needs a group"
    [[ $1 == --threads || $1 == --chart ]] || for_programs+=("$1" "$2")
    for_scripts+=("$1" "$2")
    shift 2
  done
  set_up peers
  # Otherwise glibc hands large blocks back to the kernel, and page faults slow the peers down.
  export MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=17179869184
  [[ ${group:-overhead} != overhead ]] || bench_program overhead "${for_programs[@]}"
  [[ ${group:-onednn} != onednn ]] || bench_program onednn "${for_programs[@]}"
  case $group in
    onednn) return ;;
    bridge) build_targets tenon_bridge >&2 ;;
    *) build_targets tenon_python shipped_plugins >&2 ;;
  esac
  case $group in
    '') bench_script cpu overhead kernels models "${for_scripts[@]}" ;;
    overhead | kernels | models | complex) bench_script cpu "$group" "${for_scripts[@]}" ;;
    *) bench_script "$group" "${for_scripts[@]}" ;;
  esac
}

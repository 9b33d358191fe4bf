# shellcheck shell=bash
# `./dev emulate`. Sourced by ./dev, which defines $deps, $build and the functions used here.
#
# The target emulated_BACKEND makes what is needed in $build/emulated.

: "${deps:?}" "${build:?}"

set_up_level_zero() {
  set_up
  set_up_pocl
  build_targets tenon tenon_cpu tenon_reference emulated_level_zero >&2
  export TENON_BACKEND=$build/lib/tenon/libtenon_level_zero.so
}

# set_up_thread_emulator BACKEND ASAN ORDER, for cuda and hip.
set_up_thread_emulator() {
  set_up
  build_targets tenon tenon_cpu tenon_reference "emulated_$1${2:+_asan}" >&2
  export TENON_BACKEND=$build/emulated/${2:+asan/}libtenon_$1.so TENON_EMULATOR_ORDER=$3
  if [[ $2 ]]; then
    # Only the plugin is instrumented, and the sanitizer has to be loaded first.
    LD_PRELOAD=$("$deps/bin/gcc" -print-file-name=libasan.so)
    export LD_PRELOAD ASAN_OPTIONS=${ASAN_OPTIONS-detect_leaks=0}
  fi
}

emulate_command() {
  local backend=${1-} index='' asan='' order=forward argument arguments=() wrapper=()
  if [[ $backend == *:* ]]; then
    index=:${backend#*:}
    backend=${backend%%:*}
  fi
  for argument in "${@:2}"; do
    case $argument in
      --asan) asan=yes ;;
      --reversed) order=reversed ;;
      *) arguments+=("$argument") ;;
    esac
  done
  case $backend in
    cuda | hip) set_up_thread_emulator "$backend" "$asan" "$order" ;;
    level_zero)
      [[ ! $asan && $order == forward ]] || wrong_call "--asan and --reversed are for cuda and hip"
      set_up_level_zero
      wrapper=("$build/emulated/on_pocl")
      ;;
    *) wrong_call "emulate needs a backend: cuda, hip or level_zero" ;;
  esac
  TENON_BACKEND=$TENON_BACKEND$index TENON_FALLBACK=error \
    exec "${wrapper[@]}" "$build/bin/tenon" conform "${arguments[@]}"
}

# shellcheck shell=bash
# `./dev emulate`. Sourced by ./dev, which defines $deps, $build and the functions used here.
#
# The target emulated_BACKEND makes $build/emulated/libtenon_BACKEND.so.

: "${deps:?}" "${build:?}"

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
  local backend=${1-} index='' asan='' order=forward argument arguments=()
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
    *) wrong_call "emulate needs a backend: cuda or hip" ;;
  esac
  TENON_BACKEND=$TENON_BACKEND$index TENON_FALLBACK=error \
    exec "$build/bin/tenon" conform "${arguments[@]}"
}

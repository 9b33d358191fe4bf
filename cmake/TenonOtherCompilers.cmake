# Finds TENON_CLANG, TENON_CLANGXX and TENON_CARGO, with which the tests build plugins as a vendor
# might. Each is false if it is missing, and its tests are then skipped. They are not cached,
# because ./dev may install them after the first configuration.

set(TENON_COMPILERS_PREFIX "" CACHE PATH "Where tools/environment-compilers.yml is installed")
set(TENON_COMPILERS_BIN "")
if(TENON_COMPILERS_PREFIX)
  set(TENON_COMPILERS_BIN ${TENON_COMPILERS_PREFIX}/bin)
endif()

find_program(TENON_CLANG NAMES clang-22 clang HINTS ${TENON_COMPILERS_BIN} NO_CACHE)
find_program(TENON_CLANGXX NAMES clang++-22 clang++ HINTS ${TENON_COMPILERS_BIN} NO_CACHE)
find_program(TENON_CARGO cargo HINTS ${TENON_COMPILERS_BIN} NO_CACHE)

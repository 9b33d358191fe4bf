# Fails unless FILE holds what `PROGRAM WHAT` prints.
execute_process(COMMAND ${PROGRAM} ${WHAT} OUTPUT_VARIABLE printed COMMAND_ERROR_IS_FATAL ANY)
file(READ ${FILE} committed)
if(NOT printed STREQUAL committed)
  cmake_path(GET PROGRAM FILENAME name)
  message(FATAL_ERROR "${FILE} is out of date. Run: ./dev exec ${name} ${WHAT} > ${FILE}")
endif()

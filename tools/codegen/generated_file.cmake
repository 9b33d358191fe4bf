# Fails unless FILE holds what `PROGRAM ARGUMENT` prints, or with WRITE makes it so. A file that is
# current is left alone, so nothing that includes it compiles again.
execute_process(COMMAND ${PROGRAM} ${ARGUMENT} OUTPUT_VARIABLE printed COMMAND_ERROR_IS_FATAL ANY)
if(EXISTS ${FILE})
  file(READ ${FILE} committed)
endif()
if("${printed}" STREQUAL "${committed}")
  return()
elseif(NOT WRITE)
  message(FATAL_ERROR "${FILE} is out of date. Run: ./dev generate")
endif()
file(WRITE ${FILE} "${printed}")
message(NOTICE "Wrote ${FILE}")

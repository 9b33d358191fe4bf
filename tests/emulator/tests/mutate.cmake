# Writes to OUTPUT a copy of SOURCE in which OLD, which must occur exactly once, is NEW.
file(READ ${SOURCE} text)
string(FIND "${text}" "${OLD}" first)
string(FIND "${text}" "${OLD}" last REVERSE)
if(first EQUAL -1 OR NOT first EQUAL last)
  message(FATAL_ERROR "${SOURCE} no longer has exactly one `${OLD}`. "
                      "Choose another mutation in ${CMAKE_CURRENT_LIST_DIR}/../CMakeLists.txt.")
endif()
string(REPLACE "${OLD}" "${NEW}" text "${text}")
file(WRITE ${OUTPUT} "${text}")

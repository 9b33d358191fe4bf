# Part of the CMake package, and how Tenon builds its own plugins.

# Where a plugin is installed so that it is found by name. SKBUILD means that a wheel is being built.
if(SKBUILD)
  set(TENON_PLUGIN_INSTALL_DIR tenon_plugins CACHE INTERNAL "")
else()
  set(TENON_PLUGIN_INSTALL_DIR lib/tenon CACHE INTERNAL "")
endif()

# install(TARGETS) would pad the built file's RPATH with empty entries, each of which makes the
# loader search the working directory. So the built file has INSTALL_RPATH and then the folders of
# its libraries, and those are cut from the installed copy.
function(_tenon_install_plugin target)
  if(CMAKE_BUILD_WITH_INSTALL_RPATH OR CMAKE_SKIP_RPATH OR CMAKE_SKIP_BUILD_RPATH)
    install(TARGETS ${target} LIBRARY DESTINATION ${TENON_PLUGIN_INSTALL_DIR})
    return()
  endif()
  set(rpath "$<TARGET_GENEX_EVAL:${target},$<TARGET_PROPERTY:${target},INSTALL_RPATH>>")
  set_property(TARGET ${target} APPEND PROPERTY BUILD_RPATH "${rpath}")
  if(CMAKE_SKIP_INSTALL_RPATH)
    set(rpath "")
  endif()
  install(PROGRAMS $<TARGET_FILE:${target}> DESTINATION ${TENON_PLUGIN_INSTALL_DIR})
  set(script "${CMAKE_CURRENT_BINARY_DIR}/${target}_install.cmake")
  file(GENERATE OUTPUT "${script}" CONTENT "
set(plugin [[${TENON_PLUGIN_INSTALL_DIR}/$<TARGET_FILE_NAME:${target}>]])
if(NOT IS_ABSOLUTE \"\${plugin}\")
  string(PREPEND plugin \"\${CMAKE_INSTALL_PREFIX}/\")
endif()
string(PREPEND plugin \"\$ENV{DESTDIR}\")
if($<BOOL:$<TARGET_PROPERTY:${target},INSTALL_RPATH_USE_LINK_PATH>> EQUAL 0)
  file(RPATH_SET FILE \"\${plugin}\" NEW_RPATH [[$<JOIN:$<REMOVE_DUPLICATES:${rpath}>,:>]])
endif()
if(CMAKE_INSTALL_DO_STRIP)
  execute_process(COMMAND [[${CMAKE_STRIP}]] \"\${plugin}\")
endif()
")
  install(SCRIPT "${script}")
endfunction()

# tenon_add_plugin(NAME SOURCES file... [LIBRARIES library...] [FOLDER dir])
#
# Adds the target tenon_NAME, which builds libtenon_NAME.so against Tenon::sdk. It exports nothing
# but its entry point, and a symbol that it lacks fails the link. It is installed into
# TENON_PLUGIN_INSTALL_DIR, and looks there for libraries of its own. With FOLDER, it is built in
# that folder and not installed: that is for tests.
function(tenon_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "FOLDER" "SOURCES;LIBRARIES")
  if(NOT name MATCHES "^[a-z][a-z0-9_]*$")
    message(FATAL_ERROR "tenon_add_plugin: \"${name}\" cannot name a plugin. "
                        "Use lower-case letters, digits and _, with a letter first.")
  elseif(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "tenon_add_plugin: expected SOURCES, LIBRARIES or FOLDER before "
                        "${arg_UNPARSED_ARGUMENTS}")
  endif()
  set(target tenon_${name})
  add_library(${target} MODULE ${arg_SOURCES})
  target_link_libraries(${target} PRIVATE Tenon::sdk ${arg_LIBRARIES})

  set(exports "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin_exports.map")
  target_link_options(${target} PRIVATE
    $<HOST_LINK:LINKER:--no-undefined> "$<HOST_LINK:LINKER:--version-script=${exports}>")
  set_target_properties(${target} PROPERTIES VISIBILITY_INLINES_HIDDEN ON)
  foreach(language C CXX CUDA HIP)
    set_property(TARGET ${target} PROPERTY ${language}_VISIBILITY_PRESET hidden)
  endforeach()
  # The helpers in <tenon/sdk/> are C++20.
  foreach(language CXX CUDA HIP)
    if(NOT DEFINED CMAKE_${language}_STANDARD)
      set_property(TARGET ${target} PROPERTY ${language}_STANDARD 20)
    endif()
  endforeach()

  if(arg_FOLDER)
    set_property(TARGET ${target} PROPERTY LIBRARY_OUTPUT_DIRECTORY "${arg_FOLDER}")
  else()
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH $ORIGIN)
    _tenon_install_plugin(${target})
  endif()
endfunction()

# Installation, and the CMake package. find_package(Tenon) works from the build tree too. All that
# is installed goes into the tarball and the wheel.
include(CMakePackageConfigHelpers)

# tenon_add_plugin installs these.
foreach(name reference cpu sim npu)
  set_property(TARGET tenon_${name} PROPERTY LIBRARY_OUTPUT_DIRECTORY ${TENON_PLUGIN_DIR})
  add_dependencies(shipped_plugins tenon_${name})
endforeach()

set_target_properties(tenon PROPERTIES INSTALL_RPATH $ORIGIN/../lib EXPORT_NAME cli)
# Otherwise CMake pads their RPATHs with empty entries, which stand for the working directory.
set_target_properties(tenon tenon_core tenon-lapack PROPERTIES BUILD_WITH_INSTALL_RPATH ON)

# Always lib/, never lib64/: core looks for the plugins in the folder tenon/ beside itself.
install(TARGETS tenon_sdk tenon_core tenon EXPORT TenonTargets
        RUNTIME DESTINATION bin LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY sdk_include/tenon core/include/tenon ${PROJECT_BINARY_DIR}/include/tenon
        DESTINATION include)
get_target_property(dlpack_include_dir dlpack::dlpack INTERFACE_INCLUDE_DIRECTORIES)
install(FILES ${dlpack_include_dir}/dlpack/dlpack.h DESTINATION include/dlpack)

set(doc_dir share/doc/tenon)
install(FILES README.md LICENSE DESTINATION ${doc_dir})
set(no_tests PATTERN *_test.cpp EXCLUDE PATTERN test_support.hpp EXCLUDE)
install(DIRECTORY docs samples DESTINATION ${doc_dir} ${no_tests}
        PATTERN __pycache__ EXCLUDE PATTERN target EXCLUDE)
# The docs' worked examples.
install(DIRECTORY plugins/sim plugins/npu plugins/simulation DESTINATION ${doc_dir}/plugins
        ${no_tests})

set(generated ${PROJECT_BINARY_DIR}/generated/package)
foreach(file tenon.pc tenon-sdk.pc)
  configure_file(cmake/${file}.in ${generated}/${file} @ONLY)
  install(FILES ${generated}/${file} DESTINATION lib/pkgconfig)
endforeach()

# The build tree takes DLPack from where the build did, unless there is another.
set(find_dependencies "
include(CMakeFindDependencyMacro)
find_dependency(dlpack PATHS \"${dlpack_DIR}\")
")
configure_file(cmake/TenonConfig.cmake.in TenonConfig.cmake @ONLY)
set(find_dependencies "")
configure_file(cmake/TenonConfig.cmake.in ${generated}/TenonConfig.cmake @ONLY)
# What was written for one release builds with every later one.
write_basic_package_version_file(TenonConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
set(plugin_support cmake/TenonPlugin.cmake cmake/plugin_exports.map)
foreach(file IN LISTS plugin_support)
  configure_file(${file} . COPYONLY)
endforeach()
export(EXPORT TenonTargets NAMESPACE Tenon:: FILE TenonTargets.cmake)
install(EXPORT TenonTargets NAMESPACE Tenon:: DESTINATION lib/cmake/Tenon)
install(FILES ${generated}/TenonConfig.cmake ${PROJECT_BINARY_DIR}/TenonConfigVersion.cmake
              ${plugin_support}
        DESTINATION lib/cmake/Tenon)

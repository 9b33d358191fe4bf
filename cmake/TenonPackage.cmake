# Installation, and the CMake package. find_package(Tenon) works from the build tree too.
# tenon_add_plugin installs the shipped plugins.
include(CMakePackageConfigHelpers)

set_target_properties(tenon PROPERTIES INSTALL_RPATH $ORIGIN/../lib)

# Always lib/, never lib64/: core looks for the plugins in the folder tenon/ beside itself.
install(TARGETS tenon_sdk tenon_core EXPORT TenonTargets
        LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(TARGETS tenon RUNTIME DESTINATION bin)
install(DIRECTORY sdk_include/tenon core/include/tenon ${PROJECT_BINARY_DIR}/include/tenon
        DESTINATION include)

configure_file(cmake/TenonConfig.cmake.in TenonConfig.cmake @ONLY)
write_basic_package_version_file(TenonConfigVersion.cmake COMPATIBILITY SameMinorVersion)
export(EXPORT TenonTargets NAMESPACE Tenon:: FILE TenonTargets.cmake)
install(EXPORT TenonTargets NAMESPACE Tenon:: DESTINATION lib/cmake/Tenon)
install(FILES ${PROJECT_BINARY_DIR}/TenonConfig.cmake ${PROJECT_BINARY_DIR}/TenonConfigVersion.cmake
        DESTINATION lib/cmake/Tenon)

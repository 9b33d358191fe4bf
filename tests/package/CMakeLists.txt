if(NOT TENON_BUILD_TESTS)
  return()
endif()

foreach(origin build_tree installation)
  add_test(NAME package_from_${origin}
    COMMAND ${CMAKE_COMMAND} -DORIGIN=${origin} -DTENON_BINARY_DIR=${PROJECT_BINARY_DIR}
            -DWORK=${CMAKE_CURRENT_BINARY_DIR}/${origin} -DSANITIZE=${TENON_SANITIZE}
            -DGENERATOR=${CMAKE_GENERATOR} -DMAKE=${CMAKE_MAKE_PROGRAM}
            -DCC=${CMAKE_C_COMPILER} -DCXX=${CMAKE_CXX_COMPILER}
            -P ${CMAKE_CURRENT_SOURCE_DIR}/use_package.cmake)
endforeach()

if(NOT TENON_BUILD_PYTHON OR TENON_SANITIZE)
  return()
endif()

# The tarball and the wheel, as their users meet them.
set(TENON_PACKAGING_PREFIX "" CACHE PATH "The environment of tools/environment-package.yml")
find_package(Python REQUIRED COMPONENTS Interpreter)
# The plugin is the one that accounts for skips.
add_test(NAME packages_test
         COMMAND Python::Interpreter -B -m pytest -q -p python.tests.conftest tests/package
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(packages_test PROPERTIES COST 100 ENVIRONMENT
  "TENON_BINARY_DIR=${PROJECT_BINARY_DIR};TENON_PACKAGING_PREFIX=${TENON_PACKAGING_PREFIX}")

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

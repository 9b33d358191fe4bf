if(NOT TENON_BUILD_TESTS OR TENON_SANITIZE)
  return()
endif()

tenon_add_test(gpu_loading_test SOURCES loading_test.cpp)
target_include_directories(gpu_loading_test PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(gpu_loading_test PRIVATE
  CUDA_SKIPPED="$<TARGET_PROPERTY:tenon_cuda,SKIPPED>"
  HIP_SKIPPED="$<TARGET_PROPERTY:tenon_hip,SKIPPED>")
add_dependencies(gpu_loading_test tenon gpu_plugins)

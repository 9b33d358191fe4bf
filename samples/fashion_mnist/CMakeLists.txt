find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(ZLIB REQUIRED)

add_executable(fashion_mnist dataset.cpp idx.cpp main.cpp options.cpp)
target_link_libraries(fashion_mnist PRIVATE Tenon::core CLI11::CLI11 fmt::fmt ZLIB::ZLIB)
add_dependencies(fashion_mnist shipped_plugins)
# CLI11 takes long to optimise, and runs once.
set_source_files_properties(options.cpp PROPERTIES COMPILE_OPTIONS -O0)

if(NOT TENON_BUILD_TESTS)
  return()
endif()

# minimal.c, with its table of kernels taken out.
set(minimal ${PROJECT_SOURCE_DIR}/samples/minimal_plugin/minimal.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${minimal})
file(READ ${minimal} source)
string(REGEX REPLACE "\\.kernel(s|_count) = [^,]*," "" source "${source}")
file(CONFIGURE OUTPUT kernelless.c CONTENT "@source@" @ONLY)
tenon_add_plugin(kernelless FOLDER ${CMAKE_CURRENT_BINARY_DIR}
                 SOURCES ${CMAKE_CURRENT_BINARY_DIR}/kernelless.c)
target_compile_options(tenon_kernelless PRIVATE -Wno-unused-const-variable)

tenon_add_test(fashion_mnist_test SOURCES fashion_mnist_test.cpp LIBRARIES fmt::fmt ZLIB::ZLIB)
target_compile_definitions(fashion_mnist_test PRIVATE
  KERNELLESS_PLUGIN="$<TARGET_FILE:tenon_kernelless>")
add_dependencies(fashion_mnist_test fashion_mnist tenon_kernelless)

# Whole training runs are too slow under sanitizers, and reach no code that the short ones miss.
if(NOT TENON_SANITIZE)
  set(TENON_FASHION_MNIST_DIR /usr/share/datasets/fashion-mnist CACHE PATH
      "Where the tests find Fashion-MNIST")
  tenon_add_test(fashion_mnist_accuracy_test SOURCES accuracy_test.cpp LIBRARIES fmt::fmt)
  target_compile_definitions(fashion_mnist_accuracy_test PRIVATE
    FASHION_MNIST_DIR="${TENON_FASHION_MNIST_DIR}")
  add_dependencies(fashion_mnist_accuracy_test fashion_mnist)
  set_tests_properties(fashion_mnist_accuracy_test PROPERTIES RUN_SERIAL ON)
endif()

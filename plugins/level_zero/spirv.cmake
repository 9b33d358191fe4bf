# The toolkit, and how OpenCL C becomes SPIR-V. LEVEL_ZERO_FOUND says whether all of it is there.
# Tenon's own build and its tests include this too.

set(LEVEL_ZERO_NEEDS "Level Zero's headers, and clang-N with llvm-spirv-N for N of 15 or later")
# The headers go by their bare names: a compiler with a sysroot must not get all of /usr/include.
find_path(TENON_LEVEL_ZERO_HEADERS ze_api.h PATHS /usr/local/include /usr/include
          PATH_SUFFIXES level_zero)

# The translator reads only the bitcode of its own version of LLVM.
foreach(version RANGE 15 24)
  find_program(TENON_LLVM_SPIRV llvm-spirv-${version})
endforeach()
string(REGEX MATCH "-[0-9]+$" suffix "${TENON_LLVM_SPIRV}")
if(TENON_LLVM_SPIRV)
  find_program(TENON_SPIRV_CLANG clang${suffix})
endif()

set(LEVEL_ZERO_FOUND OFF)
if(TENON_LEVEL_ZERO_HEADERS AND TENON_LLVM_SPIRV AND TENON_SPIRV_CLANG)
  set(LEVEL_ZERO_FOUND ON)
endif()

# level_zero_compile(OUTPUT SOURCE COMPUTE), where COMPUTE is bits, integer, float or double.
function(level_zero_compile output source compute)
  set(kernels ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/kernels)
  string(TOUPPER ${compute} compute)
  # The driver optimises. LLVM's own passes would make types that SPIR-V does not have.
  set(options -x cl -cl-std=CL1.2 -target spir64 -O2 -Xclang -disable-llvm-passes
      -fno-strict-aliasing -Wall -Wno-unused-function -DCOMPUTE_${compute})
  if(TENON_WERROR)
    list(APPEND options -Werror)
  endif()
  if(TENON_LLVM_SPIRV MATCHES "-1[56]$")
    list(APPEND options -Xclang -no-opaque-pointers)
  endif()
  set(sdk "$<TARGET_PROPERTY:Tenon::sdk,INTERFACE_INCLUDE_DIRECTORIES>")
  file(GLOB headers ${kernels}/*.h)
  add_custom_command(OUTPUT ${output} DEPENDS ${source} ${headers} VERBATIM COMMAND_EXPAND_LISTS
    COMMAND ${TENON_SPIRV_CLANG} ${options} -I${kernels} "-idirafter$<JOIN:${sdk},;-idirafter>"
            -emit-llvm -c ${source} -o ${output}.bc
    COMMAND ${TENON_LLVM_SPIRV} --spirv-max-version=1.2 ${output}.bc -o ${output})
endfunction()

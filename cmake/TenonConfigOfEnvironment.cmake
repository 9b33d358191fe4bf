# The wheel puts this in its environment's share/cmake/, where CMake looks if that environment's
# bin/ is on PATH. It leads on to the CMake package inside the Python package.
cmake_path(SET _tenon_root NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../../..")
# The second is for `pip install --target`.
file(GLOB _tenon_configs
     "${_tenon_root}/lib*/python3*/*-packages/tenon/lib/cmake/Tenon/TenonConfig.cmake"
     "${_tenon_root}/tenon/lib/cmake/Tenon/TenonConfig.cmake")
if(_tenon_configs)
  list(POP_BACK _tenon_configs _tenon_config)
  include("${_tenon_config}")
else()
  set(Tenon_FOUND FALSE)
  set(Tenon_NOT_FOUND_MESSAGE
      "${_tenon_root} has no package tenon. Set CMAKE_PREFIX_PATH to what `tenon prefix` prints.")
endif()
unset(_tenon_root)
unset(_tenon_configs)
unset(_tenon_config)

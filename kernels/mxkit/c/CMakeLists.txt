# libmxkit.a, the library behind mxkit/mxkit.h, as the target mxkit::c. It is built with your
# C++ compiler and its flags. MXKIT_C_PARTS may be cut down to shorten the build.
cmake_minimum_required(VERSION 3.16)
project(mxkit_c LANGUAGES CXX)

file(STRINGS parts.txt every_part)
if(NOT DEFINED MXKIT_C_PARTS)
  set(MXKIT_C_PARTS "${every_part}" CACHE STRING "The parts of libmxkit.a")
endif()

# A project in C may have told CMake nothing of C++, and would get the host's compiler.
if(CMAKE_C_COMPILER_LOADED)
  include(CheckCSourceCompiles)
  include(CheckCXXSourceCompiles)
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  set(CMAKE_REQUIRED_QUIET ON)
  foreach(condition "__riscv_xlen == 32" "__riscv_xlen == 64" "defined(__riscv_vector)")
    set(probe "#if !(${condition})\n#error\n#endif\nint probe;")
    check_c_source_compiles("${probe}" mxkit_in_c)
    check_cxx_source_compiles("${probe}" mxkit_in_cxx)
    set(answers "${mxkit_in_c}${mxkit_in_cxx}")
    unset(mxkit_in_c CACHE)
    unset(mxkit_in_cxx CACHE)
    if(answers STREQUAL "1")
      message(FATAL_ERROR "mxkit: your C and C++ compilers differ on ${condition}. "
        "Set CMAKE_CXX_COMPILER and CMAKE_CXX_FLAGS for the same core as C.")
    endif()
  endforeach()
endif()

set(sources functions.cpp quantizers.cpp products.cpp)
foreach(part IN LISTS MXKIT_C_PARTS)
  if(NOT part IN_LIST every_part)
    message(FATAL_ERROR "MXKIT_C_PARTS has '${part}'; the parts are ${every_part}")
  endif()
  string(REPLACE "-" ";" words "${part}-all")
  list(GET words 0 name)
  list(GET words 1 subset)
  set(source "${CMAKE_CURRENT_BINARY_DIR}/${part}.cpp")
  file(GENERATE OUTPUT "${source}"
    CONTENT "#define MXKIT_PART ${subset}\n#include \"mxkit/c/${name}.cpp\"\n")
  list(APPEND sources "${source}")
endforeach()

add_library(mxkit_c STATIC ${sources})
add_library(mxkit::c ALIAS mxkit_c)
set_target_properties(mxkit_c PROPERTIES OUTPUT_NAME mxkit CXX_STANDARD 20 CXX_STANDARD_REQUIRED ON)
get_filename_component(headers ../.. ABSOLUTE)
target_include_directories(mxkit_c PUBLIC "${headers}")
target_compile_options(mxkit_c PRIVATE $<$<CONFIG:>:-O2>
  -ffunction-sections -fdata-sections -fno-exceptions -fno-rtti -fno-threadsafe-statics)
target_link_options(mxkit_c INTERFACE LINKER:--gc-sections)

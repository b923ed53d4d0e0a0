# The extension jcrf._native. `pip install .` runs this through scikit-build-core.
cmake_minimum_required(VERSION 3.18...4.1)
project(jcrf LANGUAGES NONE)

option(JCRF_WIDE_VECTORS "On x86-64, build for AVX2 and AVX-512 too" ON)
option(JCRF_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(JCRF_WARNINGS_AS_ERRORS "Fail on a compiler's warning" OFF)

include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
endif()
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR
    "jcrf needs a C++17 compiler, GCC or Clang, and found none that works. Install one, or name it in CXX:\n"
    "  Debian, Ubuntu, WSL:  apt install g++\n"
    "  Fedora, RHEL:         dnf install gcc-c++\n"
    "  macOS:                xcode-select --install\n"
    "  conda:                conda install cxx-compiler")
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Threads REQUIRED)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

function(find_python_package name variable)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "import importlib.util as u; print(*u.find_spec('${name}').submodule_search_locations)"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(${variable} "${folder}" PARENT_SCOPE)
endfunction()
find_python_package(nanobind NANOBIND_FOLDER)
find_python_package(jaxlib JAXLIB_FOLDER)
find_package(nanobind CONFIG REQUIRED HINTS "${NANOBIND_FOLDER}/cmake")

file(GLOB SOURCES CONFIGURE_DEPENDS jcrf/_native/src/*.cpp)

# The same sources make a module for each instruction set, and Python imports the widest that the CPU has.
function(add_extension name)
  nanobind_add_module(${name} NOMINSIZE NB_SUPPRESS_WARNINGS ${SOURCES})
  target_compile_definitions(${name} PRIVATE JCRF_MODULE=${name} NB_DOMAIN=jcrf${name})
  target_include_directories(${name} SYSTEM PRIVATE "${JAXLIB_FOLDER}/include")
  target_compile_options(${name} PRIVATE -Wall -Wextra -ffp-contract=fast -fno-math-errno ${ARGN})
  target_link_libraries(${name} PRIVATE Threads::Threads)
  if(JCRF_WARNINGS_AS_ERRORS)
    target_compile_options(${name} PRIVATE -Werror)
  endif()
  if(JCRF_SANITIZE)
    target_compile_options(${name} PRIVATE -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_link_options(${name} PRIVATE -fsanitize=address,undefined)
  endif()
  install(TARGETS ${name} LIBRARY DESTINATION jcrf/_native)
endfunction()

add_extension(_portable)
include(CheckCXXSourceCompiles)
check_cxx_source_compiles("int main() { return __x86_64__; }" JCRF_IS_X86)
if(JCRF_IS_X86 AND JCRF_WIDE_VECTORS)
  target_compile_definitions(_portable PRIVATE JCRF_HAS_X86_MODULES)
  add_extension(_avx2 -mavx2 -mfma)
  add_extension(_avx512 -mavx512f -mavx512dq -mavx512vl -mfma)
endif()

# Warnings, sanitizers, and the tools that keep rebuilds short.

add_library(headrace_options INTERFACE)
target_include_directories(headrace_options INTERFACE ${PROJECT_SOURCE_DIR}/src)
# Designated initializers leave members at their defaults on purpose.
target_compile_options(headrace_options INTERFACE
  -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers)
if(HEADRACE_WERROR)
  target_compile_options(headrace_options INTERFACE -Werror)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports these inside std::string and std::optional, wrongly; those of the second line
  # only if the headers are precompiled.
  target_compile_options(headrace_options INTERFACE -Wno-restrict -Wno-maybe-uninitialized
    -Wno-stringop-overflow -Wno-stringop-overread -Wno-array-bounds)
endif()

if(HEADRACE_SANITIZE)
  add_compile_options(-fsanitize=${HEADRACE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -g1 -O1)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${HEADRACE_SANITIZE})
endif()
if(HEADRACE_FUZZERS)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# Parsing these would take a quarter of the build. tools/tidy.py precompiles them too.
set(HEADRACE_COMMON_HEADERS <algorithm> <array> <atomic> <chrono> <condition_variable> <deque>
    <fmt/core.h> <functional> <list> <map> <memory> <mutex> <optional> <set> <span> <string>
    <thread> <unordered_map> <vector>)

find_program(HEADRACE_CCACHE ccache)
if(HEADRACE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With a base folder, another checkout of the same code hits the cache too. Precompiled headers
  # need that sloppiness, and the inode cache spares hashing them for each source.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_NOHASHDIR=1 CCACHE_SLOPPINESS=pch_defines,time_macros CCACHE_INODECACHE=1
      ${HEADRACE_CCACHE})
endif()

if(HEADRACE_TESTS)
  include(CheckLinkerFlag)
  check_linker_flag(CXX -fuse-ld=mold HEADRACE_HAS_MOLD)
  if(HEADRACE_HAS_MOLD)
    add_link_options(-fuse-ld=mold)
  endif()
endif()

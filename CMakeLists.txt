cmake_minimum_required(VERSION 3.20)
project(outlines_structured LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
option(OST_WERROR "Treat compiler warnings as errors" OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

# Builds the extension module `name` from the remaining arguments and installs it in `folder`.
function(ost_extension name folder)
  nanobind_add_module(${name} NOMINSIZE NB_SUPPRESS_WARNINGS ${ARGN})
  target_compile_options(${name} PRIVATE -Wall -Wextra $<$<BOOL:${OST_WERROR}>:-Werror>)
  # GCC 12 sees an overlap in `"text" + std::string`, wherever it inlines that (its bug 105329).
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
  target_link_libraries(${name} PRIVATE Threads::Threads)
  install(TARGETS ${name} LIBRARY DESTINATION outlines_structured/${folder})
endfunction()

set(kernel outlines_structured/tensors/kernel)
ost_extension(_kernel tensors ${kernel}/bitmask.cpp ${kernel}/mask.cpp ${kernel}/module.cpp)

file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS backends/native/*.cpp)
ost_extension(_engine backends/native ${engine_sources} ${kernel}/bitmask.cpp)
target_include_directories(_engine PRIVATE backends/native/engine ${kernel})
# A few large units build several times faster than many small ones, and inline more.
set_target_properties(_engine PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(source ${engine_sources})
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME unit)
  if(unit MATCHES "^(util|regex|lexer|vocabulary)$")
    set(unit lexicon)
  elseif(unit MATCHES "^(grammar|parser|mask|precompute)$")
    set(unit general)
  elseif(unit MATCHES "^(json_tier|api)$")
    set(unit tier)
  endif()
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${unit})
endforeach()

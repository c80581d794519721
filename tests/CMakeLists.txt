find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS */*_test.cc support/*.cc)
add_executable(headrace_tests ${sources})
target_include_directories(headrace_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
# Tests compile far faster with less optimization, and spend their time in the libraries.
target_compile_options(headrace_tests PRIVATE -O1)
target_precompile_headers(headrace_tests PRIVATE ${HEADRACE_COMMON_HEADERS} <gtest/gtest.h>)
target_link_libraries(headrace_tests PRIVATE headrace_cli headrace_db GTest::gtest_main)
set_source_files_properties(media/image_test.cc PROPERTIES
                            COMPILE_DEFINITIONS HEADRACE_GOLDEN="${CMAKE_CURRENT_SOURCE_DIR}/golden/v1")
gtest_discover_tests(headrace_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600)

file(GLOB sources CONFIGURE_DEPENDS proxy/*.cc)
add_executable(fault_proxy ${sources})
target_include_directories(fault_proxy PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(fault_proxy PRIVATE headrace_options fmt::fmt Threads::Threads)

add_executable(delay_line delay/main.cc)
target_link_libraries(delay_line PRIVATE headrace_options Threads::Threads)

add_library(power_cut MODULE power_cut/power_cut.cc)
target_link_libraries(power_cut PRIVATE headrace_options ${CMAKE_DL_LIBS})

add_executable(s3_shell store/s3_shell.cc)
target_compile_options(s3_shell PRIVATE -O1)
target_link_libraries(s3_shell PRIVATE headrace_store)

# PyTorch's wheels bring NVIDIA's headers.
file(GLOB cuda_folders ${PROJECT_SOURCE_DIR}/.venv/lib/*/site-packages/nvidia/*/include)
find_path(CUFILE_INCLUDE_DIR cufile.h HINTS ${cuda_folders})
find_path(CUDA_INCLUDE_DIR cuda.h HINTS ${cuda_folders})
if(CUFILE_INCLUDE_DIR AND CUDA_INCLUDE_DIR)
  add_library(cufile_stand_in MODULE cufile/stand_in.cc)
  target_include_directories(cufile_stand_in SYSTEM PRIVATE ${CUFILE_INCLUDE_DIR} ${CUDA_INCLUDE_DIR})
  target_link_libraries(cufile_stand_in PRIVATE headrace_options)
endif()

add_executable(bench_bare_loop bare_loop.cc)
target_link_libraries(bench_bare_loop PRIVATE headrace_loader headrace_open)

add_executable(bench_generated_run generated_run.cc generated_store.cc)
target_link_libraries(bench_generated_run PRIVATE headrace_loader)

add_executable(bench_many_ranks many_ranks.cc)
target_link_libraries(bench_many_ranks PRIVATE headrace_checkpoint headrace_open)

file(GLOB sources CONFIGURE_DEPENDS simulation/*.cc)
add_executable(bench_simulation ${sources} generated_store.cc)
target_include_directories(bench_simulation PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(bench_simulation PRIVATE headrace_node)

add_executable(bench_catalog_load catalog_load.cc)
target_link_libraries(bench_catalog_load PRIVATE headrace_node headrace_open)

add_executable(bench_pools pools.cc)
target_link_libraries(bench_pools PRIVATE headrace_open ${ISAL_LIBRARY})

add_executable(bench_raw_gets raw_gets.cc)
target_link_libraries(bench_raw_gets PRIVATE headrace_options CURL::libcurl fmt::fmt Threads::Threads)

add_executable(bench_cached_reads cached_reads.cc)
target_link_libraries(bench_cached_reads PRIVATE headrace_cluster headrace_open)

add_executable(bench_bare_rdma bare_rdma.cc)
target_link_libraries(bench_bare_rdma PRIVATE headrace_net)

add_executable(bench_starting_rank starting_rank.cc)
target_link_libraries(bench_starting_rank PRIVATE headrace_checkpoint headrace_cluster headrace_open)

add_executable(bench_bare_images bare_images.cc)
target_link_libraries(bench_bare_images PRIVATE headrace_media JPEG::JPEG)

add_executable(bench_volume_creates volume_creates.cc)
target_link_libraries(bench_volume_creates PRIVATE headrace_open headrace_volume)

add_executable(bench_volume_partitions volume_partitions.cc)
target_link_libraries(bench_volume_partitions PRIVATE headrace_open headrace_volume)

if(HEADRACE_FUSE)
  add_executable(bench_bare_mount bare_mount.cc)
  target_include_directories(bench_bare_mount SYSTEM PRIVATE ${FUSE_INCLUDE_DIR})
  target_link_libraries(bench_bare_mount PRIVATE headrace_options ${FUSE_LIBRARY} Threads::Threads)
endif()

add_executable(bench_s3_load s3_load.cc)
target_link_libraries(bench_s3_load PRIVATE headrace_base CURL::libcurl)

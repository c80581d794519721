# One static library for each folder. A folder includes only those before it in this file, and
# tools/check_layers.py reads the order from here.

function(headrace_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(headrace_${name} STATIC ${sources})
  target_link_libraries(headrace_${name} PUBLIC headrace_options ${ARGN})
  if(name STREQUAL "base")
    target_precompile_headers(headrace_base PRIVATE ${HEADRACE_COMMON_HEADERS})
  else()
    target_precompile_headers(headrace_${name} REUSE_FROM headrace_base)
  endif()
endfunction()

headrace_layer(base fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
               PRIVATE ${ISAL_LIBRARY} ${XXHASH_LIBRARY})
headrace_layer(net headrace_base PRIVATE Boost::headers CURL::libcurl OpenSSL::SSL
               ${PROMETHEUS_PULL_LIBRARY} ${PROMETHEUS_CORE_LIBRARY})
headrace_layer(db headrace_base PRIVATE SQLite::SQLite3)
headrace_layer(store headrace_net PRIVATE OpenSSL::Crypto pugixml::pugixml)
headrace_layer(intent headrace_store)
headrace_layer(cache headrace_store PRIVATE ${XXHASH_LIBRARY})
headrace_layer(copy headrace_store PRIVATE OpenSSL::Crypto ${ISAL_LIBRARY})
headrace_layer(media headrace_base PRIVATE JPEG::JPEG PNG::PNG ${WEBP_DEMUX_LIBRARY} ${WEBP_LIBRARY}
               ${ISAL_LIBRARY})
headrace_layer(dataset headrace_media headrace_store
               PRIVATE ${SNAPPY_LIBRARY} ZLIB::ZLIB ${ZSTD_LIBRARY})
headrace_layer(prepare headrace_dataset PRIVATE simdjson::simdjson ZLIB::ZLIB ${ZSTD_LIBRARY})
headrace_layer(plan headrace_dataset)
headrace_layer(cluster headrace_cache headrace_intent)
headrace_layer(loader headrace_cluster headrace_plan)
headrace_layer(audit headrace_loader)
headrace_layer(report headrace_loader)
headrace_layer(checkpoint headrace_intent)
headrace_layer(volume headrace_db headrace_store)
headrace_layer(node headrace_checkpoint headrace_cluster headrace_loader headrace_volume
               PRIVATE OpenSSL::Crypto ${SECCOMP_LIBRARY})
headrace_layer(open headrace_cluster headrace_volume)
headrace_layer(frontend headrace_node PRIVATE OpenSSL::Crypto)
headrace_layer(cli headrace_audit headrace_copy headrace_frontend headrace_open headrace_prepare
               headrace_report PRIVATE CLI11::CLI11)

if(HEADRACE_POSTGRES)
  target_compile_definitions(headrace_db PUBLIC HEADRACE_POSTGRES)
  target_link_libraries(headrace_db PRIVATE PostgreSQL::PostgreSQL)
else()
  set_source_files_properties(db/postgres.cc db/postgres_url.cc db/postgres_wire.cc
                              PROPERTIES HEADER_FILE_ONLY ON)
endif()
if(HEADRACE_RDMA)
  target_include_directories(headrace_net SYSTEM PRIVATE ${FABRIC_INCLUDE_DIR})
  set_source_files_properties(net/rdma/absent.cc PROPERTIES HEADER_FILE_ONLY ON)
else()
  set_source_files_properties(net/rdma/libfabric.cc PROPERTIES HEADER_FILE_ONLY ON)
endif()
target_link_libraries(headrace_net PRIVATE ${CMAKE_DL_LIBS})
file(GLOB ffmpeg_sources CONFIGURE_DEPENDS media/clip.cc media/ffmpeg/*.cc)
if(HEADRACE_FFMPEG)
  target_include_directories(headrace_media SYSTEM PRIVATE ${FFMPEG_INCLUDE_DIR})
  target_link_libraries(headrace_media PRIVATE ${CMAKE_DL_LIBS})
  # A fused multiply-add would round sound otherwise in a build for a newer processor.
  set_source_files_properties(${ffmpeg_sources} PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
  set_source_files_properties(media/clip_absent.cc PROPERTIES HEADER_FILE_ONLY ON)
else()
  set_source_files_properties(${ffmpeg_sources} PROPERTIES HEADER_FILE_ONLY ON)
endif()
target_include_directories(headrace_base SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
set_source_files_properties(cli/cli.cc loader/method.cc PROPERTIES
                            COMPILE_DEFINITIONS HEADRACE_VERSION="${PROJECT_VERSION}")

# rpcgen names its input's path in what it writes, so it runs beside a copy.
set(xdr ${CMAKE_CURRENT_BINARY_DIR}/xdr)
configure_file(frontend/nfs/nfs_wire.x ${xdr}/nfs_wire.x COPYONLY)
add_custom_command(OUTPUT ${xdr}/nfs_wire.h ${xdr}/nfs_wire.cc DEPENDS ${xdr}/nfs_wire.x
                   COMMAND ${RPCGEN} -h nfs_wire.x > nfs_wire.h
                   COMMAND ${RPCGEN} -c -i 0 nfs_wire.x > nfs_wire.cc WORKING_DIRECTORY ${xdr})
target_sources(headrace_frontend PRIVATE ${xdr}/nfs_wire.cc)
set_source_files_properties(${xdr}/nfs_wire.cc PROPERTIES COMPILE_OPTIONS "-w;-Dregister="
                            SKIP_PRECOMPILE_HEADERS ON)
add_library(headrace_xdr INTERFACE)
target_include_directories(headrace_xdr SYSTEM INTERFACE ${xdr} ${TIRPC_INCLUDE_DIR})
target_link_libraries(headrace_xdr INTERFACE ${TIRPC_LIBRARY})
target_link_libraries(headrace_frontend PRIVATE headrace_xdr)

file(GLOB page_files CONFIGURE_DEPENDS frontend/web/assets/*)
set(embed ${PROJECT_SOURCE_DIR}/cmake/embed_page.cmake)
add_custom_command(OUTPUT page_assets.cc DEPENDS ${page_files} ${embed}
                   COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/frontend/web/assets
                           -DOUTPUT=page_assets.cc -P ${embed})
target_sources(headrace_frontend PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page_assets.cc)

add_executable(headrace cli/main.cc)
target_link_libraries(headrace PRIVATE headrace_cli)
file(GLOB_RECURSE fuse_sources CONFIGURE_DEPENDS frontend/fuse/*.cc)
list(FILTER fuse_sources EXCLUDE REGEX "/(absent|mount_table)\\.cc$")
if(HEADRACE_FUSE)
  target_include_directories(headrace_frontend SYSTEM PRIVATE ${FUSE_INCLUDE_DIR})
  # Only main.cc leads to those sources, so nothing else needs the library.
  target_link_libraries(headrace PRIVATE headrace_frontend ${FUSE_LIBRARY})
  set_source_files_properties(frontend/fuse/absent.cc PROPERTIES HEADER_FILE_ONLY ON)
else()
  set_source_files_properties(${fuse_sources} PROPERTIES HEADER_FILE_ONLY ON)
endif()
if(SKBUILD)
  install(TARGETS headrace DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()

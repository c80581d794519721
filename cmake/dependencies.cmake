# The system's libraries. All that are missing are named at once, with the command that gets them.

find_package(Threads REQUIRED)
find_package(Boost 1.74 QUIET CONFIG)
find_package(CLI11 QUIET)
find_package(CURL QUIET)
find_package(fmt QUIET)
find_package(JPEG QUIET)
find_package(nlohmann_json QUIET)
find_package(OpenSSL QUIET)
find_package(PNG QUIET)
find_package(PostgreSQL 14 QUIET)  # The first libpq with pipelines.
find_package(pugixml QUIET)
find_package(simdjson QUIET)
find_package(SQLite3 3.37 QUIET)
find_package(ZLIB QUIET)
find_path(TOML_INCLUDE_DIR toml++/toml.h)
find_library(ISAL_LIBRARY isal)
find_library(PROMETHEUS_CORE_LIBRARY prometheus-cpp-core)
find_library(PROMETHEUS_PULL_LIBRARY prometheus-cpp-pull)
find_library(WEBP_LIBRARY webp)
find_library(WEBP_DEMUX_LIBRARY webpdemux)
find_library(SNAPPY_LIBRARY snappy)
find_library(SECCOMP_LIBRARY seccomp)
find_path(TIRPC_INCLUDE_DIR rpc/rpcb_prot.h PATH_SUFFIXES tirpc)
find_library(TIRPC_LIBRARY tirpc)
find_program(RPCGEN rpcgen)
find_library(XXHASH_LIBRARY xxhash)
find_library(ZSTD_LIBRARY zstd)

option(HEADRACE_POSTGRES "Let a cluster keep its state in PostgreSQL" ${PostgreSQL_FOUND})

# Only its headers, since it is loaded at run time. This one came with 5.1.
find_path(FFMPEG_INCLUDE_DIR libavformat/version_major.h PATH_SUFFIXES ffmpeg)
string(COMPARE NOTEQUAL ${FFMPEG_INCLUDE_DIR} FFMPEG_INCLUDE_DIR-NOTFOUND has_ffmpeg)
option(HEADRACE_FFMPEG "Decode video and sound, with FFmpeg 5.1 or later" ${has_ffmpeg})

find_path(FUSE_INCLUDE_DIR fuse_lowlevel.h PATH_SUFFIXES fuse3)
find_library(FUSE_LIBRARY fuse3)
string(COMPARE NOTEQUAL ${FUSE_INCLUDE_DIR} FUSE_INCLUDE_DIR-NOTFOUND has_fuse)
option(HEADRACE_FUSE "Mount volumes, with libfuse 3.12 or later" ${has_fuse})

# Only its headers again.
find_path(FABRIC_INCLUDE_DIR rdma/fi_rma.h)
string(COMPARE NOTEQUAL ${FABRIC_INCLUDE_DIR} FABRIC_INCLUDE_DIR-NOTFOUND has_fabric)
option(HEADRACE_RDMA "Move blocks by RDMA, with libfabric 1.11 or later" ${has_fabric})

set(missing "")
if(HEADRACE_POSTGRES AND NOT PostgreSQL_FOUND)
  set(missing " libpq-dev")
endif()
if(HEADRACE_FFMPEG AND NOT has_ffmpeg)
  string(APPEND missing " libavformat-dev")
endif()
if(HEADRACE_FUSE AND NOT has_fuse)
  string(APPEND missing " libfuse3-dev")
endif()
if(HEADRACE_RDMA AND NOT has_fabric)
  string(APPEND missing " libfabric-dev")
endif()
foreach(pair
    CLI11_FOUND=libcli11-dev fmt_FOUND=libfmt-dev nlohmann_json_FOUND=nlohmann-json3-dev
    simdjson_FOUND=libsimdjson-dev ZLIB_FOUND=zlib1g-dev TOML_INCLUDE_DIR=libtomlplusplus-dev
    CURL_FOUND=libcurl4-openssl-dev OPENSSL_FOUND=libssl-dev pugixml_FOUND=libpugixml-dev
    ISAL_LIBRARY=libisal-dev XXHASH_LIBRARY=libxxhash-dev ZSTD_LIBRARY=libzstd-dev
    JPEG_FOUND=libjpeg-dev PNG_FOUND=libpng-dev WEBP_DEMUX_LIBRARY=libwebp-dev
    SNAPPY_LIBRARY=libsnappy-dev
    SECCOMP_LIBRARY=libseccomp-dev TIRPC_INCLUDE_DIR=libtirpc-dev RPCGEN=rpcsvc-proto
    PROMETHEUS_PULL_LIBRARY=prometheus-cpp-dev Boost_FOUND=libboost-dev
    SQLite3_FOUND=libsqlite3-dev)
  string(REPLACE "=" ";" pair ${pair})
  list(GET pair 0 found)
  list(GET pair 1 package)
  if(NOT ${found})
    string(APPEND missing " ${package}")
  endif()
endforeach()
if(missing)
  message(FATAL_ERROR "Headrace needs libraries that this machine lacks. On Debian or Ubuntu:\n"
                      "  sudo apt-get install${missing}\n")
endif()

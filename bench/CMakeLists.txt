add_executable(bench_bare_loop bare_loop.cc)
target_link_libraries(bench_bare_loop PRIVATE headrace_loader headrace_open)

add_executable(bench_generated_run generated_run.cc generated_store.cc)
target_link_libraries(bench_generated_run PRIVATE headrace_loader)

add_executable(bench_many_ranks many_ranks.cc)
target_link_libraries(bench_many_ranks PRIVATE headrace_checkpoint headrace_open)

add_executable(bench_raw_gets raw_gets.cc)
target_link_libraries(bench_raw_gets PRIVATE headrace_options CURL::libcurl fmt::fmt Threads::Threads)

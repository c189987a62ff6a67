#   cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.16)
project(sccl_example C)
enable_testing()

find_package(sccl 0.1 REQUIRED)

foreach(library sccl static)
  add_executable(with_${library} ../all_reduce.c)
  target_link_libraries(with_${library} PRIVATE sccl::${library})
  add_test(NAME ${library} COMMAND sccl::command run --ranks 3 -- $<TARGET_FILE:with_${library}>)
  set_tests_properties(${library} PROPERTIES PASS_REGULAR_EXPRESSION "3 ranks, .* add up to 3")
endforeach()

kiln_add_test(engine
  SOURCES benchmark_test.cpp chains_test.cpp demanding_backend.cpp description_test.cpp diff_test.cpp
          engine_file_test.cpp engine_test.cpp merging_test.cpp planner_test.cpp random_graph.cpp
          lanes_test.cpp sizes_test.cpp tuning_test.cpp
  USES kiln_builder kiln_harness kiln_onnx_cases)
kiln_add_test(weights_in_memory SOURCES weights_in_memory_test.cpp USES kiln_builder kiln_harness)
kiln_add_test(runtime SOURCES gpu_runtime_test.cpp USES kiln_builder kiln_harness)

add_executable(build_scaling build_scaling.cpp)
target_link_libraries(build_scaling PRIVATE kiln_builder kiln_harness)

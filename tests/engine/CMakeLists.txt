kiln_add_test(engine
  SOURCES demanding_backend.cpp engine_file_test.cpp engine_test.cpp planner_test.cpp sizes_test.cpp random_graph.cpp
  USES kiln_builder kiln_harness kiln_onnx_cases)

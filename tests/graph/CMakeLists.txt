kiln_add_test(graph
  SOURCES detection_test.cpp gathering_test.cpp graph_test.cpp operators_test.cpp ordering_test.cpp
          quantization_test.cpp size_checks_test.cpp
  USES kiln_graph)

kiln_add_test(passes SOURCES passes_test.cpp quantization_test.cpp transposes_test.cpp USES kiln_harness)

kiln_add_test(cpu SOURCES cpu_test.cpp int8_test.cpp pipeline_test.cpp winograd_test.cpp USES kiln_harness)

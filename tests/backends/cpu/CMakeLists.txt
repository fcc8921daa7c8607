kiln_add_test(cpu SOURCES cpu_test.cpp int8_test.cpp USES kiln_harness)

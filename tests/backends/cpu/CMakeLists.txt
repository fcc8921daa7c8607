kiln_add_test(cpu SOURCES cpu_test.cpp USES kiln_harness)

kiln_add_test(cuda SOURCES cuda_test.cpp USES kiln_harness)

kiln_add_test(cuda SOURCES cuda_test.cpp USES kiln_harness)
kiln_add_test(mma SOURCES mma_test.cpp USES kiln_harness)

kiln_add_test(base SOURCES file_test.cpp tensor_test.cpp thread_pool_test.cpp USES kiln_base)

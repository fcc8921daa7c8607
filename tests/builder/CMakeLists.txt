kiln_add_test(builder SOURCES sizes_test.cpp USES kiln_builder kiln_harness)

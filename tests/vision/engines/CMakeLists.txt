kiln_add_test(vision_engines SOURCES engine_store_test.cpp USES kiln_vision)

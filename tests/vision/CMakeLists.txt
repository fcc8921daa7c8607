kiln_add_test(vision SOURCES vision_test.cpp USES kiln_vision)

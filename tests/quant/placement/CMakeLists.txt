target_sources(quant_test PRIVATE placement_test.cpp sensitivity_test.cpp)

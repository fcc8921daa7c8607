target_sources(quant_test PRIVATE table_test.cpp)

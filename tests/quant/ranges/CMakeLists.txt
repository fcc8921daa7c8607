target_sources(quant_test PRIVATE ranges_test.cpp)

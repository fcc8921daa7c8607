target_sources(kiln_quant PRIVATE histogram.cpp ranges.cpp tensor_watcher.cpp threshold.cpp)

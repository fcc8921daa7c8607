target_sources(kiln_quant PRIVATE caffe_scheme.cpp darknet_schemes.cpp entries.cpp scheme.cpp table.cpp)

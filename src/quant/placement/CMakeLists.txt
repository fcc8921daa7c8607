target_sources(kiln_quant PRIVATE
  graph_part.cpp layer_errors.cpp layers.cpp placement.cpp roundings.cpp sensitivity.cpp weight_rounding.cpp)

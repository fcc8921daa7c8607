kiln_add_module(passes
  SOURCES activations.cpp constants.cpp fusion.cpp normalization.cpp open_batch.cpp passes.cpp precision.cpp rewriter.cpp
    transposes.cpp weights.cpp
  USES kiln_graph)

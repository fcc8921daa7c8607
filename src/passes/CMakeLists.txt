kiln_add_module(passes
  SOURCES activations.cpp constants.cpp fusion.cpp passes.cpp precision.cpp rewriter.cpp weights.cpp
  USES kiln_graph)

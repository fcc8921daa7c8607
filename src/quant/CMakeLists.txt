kiln_add_module(quant
  SOURCES verify.cpp
  USES kiln_engine kiln_image)

kiln_add_module(builder
  SOURCES builder.cpp calibration.cpp describe.cpp input_shapes.cpp int8_summary.cpp layer_names.cpp
          precisions.cpp recipe.cpp verify.cpp
          sizes/axis.cpp sizes/edit.cpp sizes/fit.cpp sizes/frozen.cpp sizes/nearest.cpp sizes/numbers.cpp
          sizes/padding.cpp sizes/rules.cpp sizes/step.cpp sizes/walk.cpp
  USES kiln_quant kiln_importers)

kiln_add_module(builder SOURCES builder.cpp input_shapes.cpp USES kiln_engine kiln_importers)

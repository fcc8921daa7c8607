kiln_add_module(cuda SOURCES backend.cpp USES kiln_backends)

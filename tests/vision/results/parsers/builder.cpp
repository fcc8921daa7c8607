// A parser that finds nothing, beside an engine builder that calls another library.
extern "C" {

int create_builder();

int create_engine() { return create_builder(); }

bool nothing() { return true; }
}

"""The only code that reads or writes HDF5."""

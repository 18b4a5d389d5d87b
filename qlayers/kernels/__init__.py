"""The C++ kernels of pooling, what all kernels share, and the choice between them and plain XLA."""

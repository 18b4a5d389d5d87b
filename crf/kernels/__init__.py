"""The CRF's kernels: C++ for the CPU, and Pallas for CUDA cards."""

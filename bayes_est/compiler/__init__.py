"""From a PyTensor graph to a fast function.

A collapsed model has a few hundred arithmetic operations, on which Numba spends 5 to 30 seconds.
Unrolled into scalars and handed straight to LLVM, it compiles in a fraction of one. A sum over
rows becomes a loop in vector instructions. Graphs that are still too large, or hold an
operation not listed here, go through PyTensor's own backends.
"""

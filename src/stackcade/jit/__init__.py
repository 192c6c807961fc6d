"""Numba support: JIT decorators, the compilation cache, LLVM intrinsics and SIMD operations."""

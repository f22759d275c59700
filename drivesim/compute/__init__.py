"""What every CPU kernel is built from: compilation, threads, SIMD lanes and differentiable formulas."""

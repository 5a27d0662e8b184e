// The stages of `eigh_top`.
#pragma once

#include "cuda/linalg/matrix.hpp"

namespace kassay::cuda {

// a = scale · Q·T·Qᵀ, with a power of two that brings a's largest entry near 1. The scale is 0 for
// a matrix of zeros, and NaN for one that is not finite.
struct Tridiagonalisation {
  // Claims its workspace.
  Tridiagonalisation(Call& call, Size n);
  // Reads the lower triangle.
  void run(const Call& call, Block a) const;
  // z = Q·z, for z[n, cols]. `work` has back_transform_floats(cols).
  void back_transform(const Call& call, Block z, Size cols, float* work) const;
  static Size back_transform_floats(Size cols);

  Size n;
  float* d;  // T's diagonal
  float* e;  // beside it, and 0 in the last place
  float* tau;
  float* scale;
  unsigned* largest;  // the bits of a's largest magnitude
  // Holds the trailing matrix, and at the end reflector i as row i, with its zeros and its 1.
  Block reflectors;
  float* work;  // all that is padded with zeros, `reflectors` among it
};

// The `top` largest eigenvalues of T, times the scale, and T's eigenvectors unless their data is
// null.
struct TridiagonalEigensolver {
  // Claims its workspace.
  TridiagonalEigensolver(Call& call, const Tridiagonalisation& t, Size top, bool with_vectors);
  void run(const Call& call, float* values, Block vectors) const;

  Size n, top;
  const float *d, *e, *scale;
  double* shifts;    // the eigenvalues of T, and then a bound on its norm
  double* overlaps;  // [top]
  double* x;         // [top][n], a vector to a row
  double* upper;     // [top][n][2], the superdiagonals of each LU factorisation
};

}  // namespace kassay::cuda

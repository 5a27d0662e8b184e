/* A program written against the first release still compiles, links and gets its defaults. */
#include "kassay/kernels.h"

int main(void) {
  const kassay_broadcast shape = KASSAY_ROW;
  const enum kassay_broadcast other = KASSAY_SCALAR;
  kassay_add_args add = kassay_add_init();
  add.a_shape = shape;
  add.b_shape = other;
  const kassay_broadcast_args newer = kassay_broadcast_init();
  const kassay_status statuses[] = {kassay_add(&add, NULL), kassay_broadcast(&newer, NULL)};
  const int refused =
      statuses[0] == KASSAY_INVALID_ARGUMENT && statuses[1] == KASSAY_INVALID_ARGUMENT;
  const int defaults = kassay_layer_norm_init().eps == 1e-5 && kassay_softmax_init().scale == 1;
  return !(refused && defaults && add.size == 72);
}

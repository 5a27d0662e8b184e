// kassay check --plugin libswiglu_op.so --bind swiglu.toml

#include "swiglu.hpp"

KASSAY_PLUGIN(swiglu)

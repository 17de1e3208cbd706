// The code of `LayerOps`. A file includes it inside an unnamed namespace, once it has defined what
// nets/lanes_body.h needs.

// clang-format off: each needs those above it.
#include "nets/lanes_body.h"
#include "learning/linear_body.h"
#include "learning/cells_body.h"
#include "learning/lstm_body.h"
// clang-format on

constexpr LayerOps kOps{linear, linear_backward, cells,  cells_backward,
                        lstm,   lstm_backward,   softmax};

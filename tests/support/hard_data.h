// Chooses inputs on which normalization tends to go wrong.
#ifndef AXNORM_TESTS_SUPPORT_HARD_DATA_H
#define AXNORM_TESTS_SUPPORT_HARD_DATA_H

#include "support/buffer.h"
#include "support/choices.h"
#include "support/data.h"

namespace axn_test {

// Any pattern, of magnitude about 1.
Data choose_pattern(Choices& choices, const Shape& shape);

// Any pattern, at any mean and magnitude for which the header promises accuracy.
Data choose_hard_data(Choices& choices, const Shape& shape, axn_dtype dtype);

Data choose_mask_data(Choices& choices, const Shape& shape);

}  // namespace axn_test

#endif  // AXNORM_TESTS_SUPPORT_HARD_DATA_H

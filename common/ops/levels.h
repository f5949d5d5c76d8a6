#ifndef COMMON_OPS_LEVELS_H_
#define COMMON_OPS_LEVELS_H_

#include <cstddef>
#include <memory>

#include "common/ops/attributes.h"

namespace insitu {

// The values that a categorical column may hold, as a study declares them.
struct Levels {
  // Text as it is, numbers in their shortest form ("3", "0.5"), and booleans as
  // "False" and "True".
  Strings names;
  // The position of the level that a regression compares the others with.
  size_t reference = 0;
};

// Null for a column without declared levels.
using LevelsRef = std::shared_ptr<const Levels>;

}  // namespace insitu

#endif  // COMMON_OPS_LEVELS_H_

#ifndef SERVER_RUNTIME_NAMED_VALUES_H_
#define SERVER_RUNTIME_NAMED_VALUES_H_

#include <string>
#include <vector>

#include "common/types/value.h"

namespace insitu {

// A model's inputs or outputs.
struct NamedValues {
  // One for each value. Inputs may have none, and are then in the model's
  // order.
  std::vector<std::string> names;
  std::vector<Value> values;
};

}  // namespace insitu

#endif  // SERVER_RUNTIME_NAMED_VALUES_H_

#ifndef TESTS_FUZZ_MESSAGE_MUTATOR_H_
#define TESTS_FUZZ_MESSAGE_MUTATOR_H_

#include <cstddef>
#include <cstdint>

#include "google/protobuf/message.h"

namespace insitu {

// As LLVMFuzzerCustomMutator, for inputs that are `scratch`'s kind of message.
// It mostly changes fields, since changed bytes seldom parse.
size_t MutateMessage(google::protobuf::Message& scratch, uint8_t* data,
                     size_t size, size_t capacity, unsigned seed);

}  // namespace insitu

#endif  // TESTS_FUZZ_MESSAGE_MUTATOR_H_

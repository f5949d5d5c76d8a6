#include "tests/fuzz/message_mutator.h"

#include <array>
#include <cstring>
#include <limits>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "google/protobuf/descriptor.h"
#include "google/protobuf/reflection.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

namespace insitu {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  bool OneIn(size_t count) { return Below(count) == 0; }

  void Mutate(Message& root) {
    messages_.clear();
    texts_.clear();
    Collect(root);
    Message& message = *messages_[Below(messages_.size())];
    std::vector<const FieldDescriptor*> used;
    message.GetReflection()->ListFields(message, &used);
    const auto& type = *message.GetDescriptor();
    if (!used.empty() && !OneIn(4)) {
      MutateField(message, *used[Below(used.size())]);
    } else if (type.field_count() > 0) {
      MutateField(message,
                  *type.field(static_cast<int>(Below(type.field_count()))));
    }
  }

 private:
  size_t Below(size_t count) { return random_() % count; }

  void Collect(Message& message) {
    messages_.push_back(&message);
    const Reflection& access = *message.GetReflection();
    std::vector<const FieldDescriptor*> fields;
    access.ListFields(message, &fields);
    for (const FieldDescriptor* field : fields) {
      if (field->type() == FieldDescriptor::TYPE_STRING &&
          !field->is_repeated()) {
        texts_.push_back(access.GetString(message, field));
      }
      if (field->message_type() == nullptr) continue;
      if (!field->is_repeated())
        Collect(*access.MutableMessage(&message, field));
      for (int i = 0;
           field->is_repeated() && i < access.FieldSize(message, field); ++i) {
        Collect(*access.MutableRepeatedMessage(&message, field, i));
      }
    }
  }

  void MutateField(Message& message, const FieldDescriptor& field) {
    const Reflection& access = *message.GetReflection();
    const int count =
        field.is_repeated() ? access.FieldSize(message, &field) : 0;
    // -1 stands for a single value, or for one more.
    const int at = count == 0 || OneIn(4) ? -1 : static_cast<int>(Below(count));
    if (at >= 0 && OneIn(4)) {
      access.SwapElements(&message, &field, at, count - 1);
      if (OneIn(2)) access.RemoveLast(&message, &field);
      return;
    }
    if (OneIn(16)) return access.ClearField(&message, &field);
    switch (field.cpp_type()) {
#define INSITU_MUTATE(KIND, Name)                                          \
  case FieldDescriptor::CPPTYPE_##KIND:                                    \
    if (!field.is_repeated()) {                                            \
      return access.Set##Name(&message, &field,                            \
                              Changed(access.Get##Name(message, &field))); \
    }                                                                      \
    if (at < 0) {                                                          \
      return access.Add##Name(                                             \
          &message, &field,                                                \
          Changed(decltype(access.Get##Name(message, &field))()));         \
    }                                                                      \
    return access.SetRepeated##Name(                                       \
        &message, &field, at,                                              \
        Changed(access.GetRepeated##Name(message, &field, at)))
      INSITU_MUTATE(INT32, Int32);
      INSITU_MUTATE(INT64, Int64);
      INSITU_MUTATE(UINT32, UInt32);
      INSITU_MUTATE(UINT64, UInt64);
      INSITU_MUTATE(FLOAT, Float);
      INSITU_MUTATE(DOUBLE, Double);
      INSITU_MUTATE(BOOL, Bool);
      INSITU_MUTATE(ENUM, EnumValue);
      INSITU_MUTATE(STRING, String);
#undef INSITU_MUTATE
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return MutatePart(message, field, at);
    }
  }

  // Makes it a copy of another of its type, if there is one.
  void MutatePart(Message& message, const FieldDescriptor& field, int at) {
    std::unique_ptr<Message> copy;
    size_t seen = 0;
    const Message* chosen = nullptr;
    for (const Message* each : messages_) {
      if (each->GetDescriptor() == field.message_type() && OneIn(++seen))
        chosen = each;
    }
    if (chosen != nullptr) {
      copy.reset(chosen->New());
      copy->CopyFrom(*chosen);
    }
    const Reflection& access = *message.GetReflection();
    Message& part =
        !field.is_repeated() ? *access.MutableMessage(&message, &field)
        : at < 0 ? *access.AddMessage(&message, &field)
                 : *access.MutableRepeatedMessage(&message, &field, at);
    if (copy != nullptr) part.CopyFrom(*copy);
  }

  static bool Changed(bool value) { return !value; }

  template <typename Number>
  Number Changed(Number value) {
    using Limits = std::numeric_limits<Number>;
    const std::array<Number, 6> edges = {
        Limits::max(),       Limits::lowest(),  Limits::infinity(),
        Limits::quiet_NaN(), Limits::max() / 2, static_cast<Number>(1 << 24)};
    if (OneIn(6)) return edges[Below(edges.size())];
    if (!OneIn(5))
      return static_cast<Number>(static_cast<int>(Below(OneIn(2) ? 8 : 40)) -
                                 2);
    std::array<uint8_t, sizeof(Number)> bytes;
    std::memcpy(bytes.data(), &value, sizeof(value));
    LLVMFuzzerMutate(bytes.data(), bytes.size(), bytes.size());
    std::memcpy(&value, bytes.data(), sizeof(value));
    return value;
  }

  std::string Changed(std::string text) {
    if (!texts_.empty() && OneIn(2)) return texts_[Below(texts_.size())];
    const size_t size = text.size();
    text.resize(OneIn(2) && size > 0 ? size : size + 32);
    text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size,
                                 text.size()));
    return text;
  }

  std::minstd_rand random_;
  std::vector<Message*> messages_;
  std::vector<std::string> texts_;
};

}  // namespace

size_t MutateMessage(Message& scratch, uint8_t* data, size_t size,
                     size_t capacity, unsigned seed) {
  Mutator mutator(seed);
  if (!mutator.OneIn(10) &&
      scratch.ParseFromArray(data, static_cast<int>(size))) {
    mutator.Mutate(scratch);
    const size_t new_size = scratch.ByteSizeLong();
    if (new_size <= capacity &&
        scratch.SerializeToArray(data, static_cast<int>(new_size))) {
      return new_size;
    }
  }
  return LLVMFuzzerMutate(data, size, capacity);
}

}  // namespace insitu

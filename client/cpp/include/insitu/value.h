// Values that are in the caller's memory, and their types.
#ifndef INSITU_VALUE_H_
#define INSITU_VALUE_H_

#include <algorithm>
#include <bit>
#include <complex>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"

namespace insitu::sdk {

// Numbered as onnx.TensorProto.DataType.
enum class DType : uint8_t {
  kFloat32 = 1,
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kInt32,
  kInt64,
  kString,
  kBool,
  kFloat16,
  kFloat64,
  kUint32,
  kUint64,
  kComplex64,
  kComplex128,
  kBfloat16,
  kFloat8E4M3Fn,
  kFloat8E4M3Fnuz,
  kFloat8E5M2,
  kFloat8E5M2Fnuz,
  kUint4,
  kInt4,
  kFloat4E2M1,
  kFloat8E8M0,
  kUint2,
  kInt2,
};

using Ints = std::vector<int64_t>;
using Strings = std::vector<std::string>;

// Not part of the API.
namespace internal {

struct Access;
struct TensorData;

template <typename T>
consteval DType ElementTypeOf() {
  using enum DType;
  if constexpr (std::is_same_v<T, bool>) {
    return kBool;
  } else if constexpr (std::is_integral_v<T>) {
    constexpr DType kBySize[2][4] = {{kUint8, kUint16, kUint32, kUint64},
                                     {kInt8, kInt16, kInt32, kInt64}};
    return kBySize[std::is_signed_v<T>][std::countr_zero(sizeof(T))];
  } else if constexpr (std::is_same_v<T, float>) {
    return kFloat32;
  } else if constexpr (std::is_same_v<T, double>) {
    return kFloat64;
  } else if constexpr (std::is_same_v<T, std::complex<float>>) {
    return kComplex64;
  } else if constexpr (std::is_same_v<T, std::complex<double>>) {
    return kComplex128;
  } else {
    static_assert(std::is_same_v<T, std::string>, "T is no element type");
    return kString;
  }
}

}  // namespace internal

// An immutable row-major array. Copies share their elements.
//
// An element type T is bool, an integer, float, double, a std::complex or
// std::string. Other types go in and out as bytes.
class Tensor {
 public:
  // An empty float64 vector.
  Tensor();

  // These copy, and fail unless the elements fill the shape.
  template <typename T>
  static absl::StatusOr<Tensor> Of(const std::vector<T>& elements,
                                   const Ints& shape) {
    constexpr DType kType = internal::ElementTypeOf<T>();
    if constexpr (kType == DType::kBool) {
      return FromBytes(kType, std::string(elements.begin(), elements.end()),
                       shape);
    } else {
      return Copy(kType, elements.data(), std::ssize(elements), shape);
    }
  }
  // For any type but strings. An element of 2 or 4 bits takes a byte's low
  // bits.
  static absl::StatusOr<Tensor> FromBytes(DType dtype, std::string_view bytes,
                                          const Ints& shape);

  DType dtype() const;
  const Ints& shape() const;
  int64_t size() const;
  // As for FromBytes; empty for strings. Valid while a copy of this exists.
  std::string_view bytes() const;

  // These convert nothing: they fail unless T is the element type.
  template <typename T>
  absl::StatusOr<std::vector<T>> ToVector() const {
    const auto data = Data(internal::ElementTypeOf<T>(), /*only_one=*/false);
    if (!data.ok()) return data.status();
    const T* first = static_cast<const T*>(*data);
    return std::vector<T>(first, first + size());
  }
  // Also fails unless there is exactly one element.
  template <typename T>
  absl::StatusOr<T> Item() const {
    const auto data = Data(internal::ElementTypeOf<T>(), /*only_one=*/true);
    if (!data.ok()) return data.status();
    return *static_cast<const T*>(*data);
  }

 private:
  friend struct internal::Access;

  explicit Tensor(std::shared_ptr<const internal::TensorData> data)
      : data_(std::move(data)) {}
  static absl::StatusOr<Tensor> Copy(DType dtype, const void* elements,
                                     int64_t count, const Ints& shape);
  absl::StatusOr<const void*> Data(DType wanted, bool only_one) const;

  std::shared_ptr<const internal::TensorData> data_;
};

// What an onnx.TypeProto says.
struct Type {
  enum class Kind : uint8_t {
    kUnknown,
    kTensor,
    kSparseTensor,
    kSequence,
    kMap,
    kOptional,
  };
  struct Dim {
    std::optional<int64_t> length;
    // Of a symbolic length. That of the sites' rows starts with "rows:".
    std::string name;
  };

  Kind kind = Kind::kUnknown;
  // Of a tensor's elements, or of a map's keys.
  DType dtype = DType::kFloat64;
  // Not set if even the rank is unknown.
  std::optional<std::vector<Dim>> shape;
  // What a sequence, map or optional holds.
  std::shared_ptr<const Type> element;
};

struct Value;

struct SparseTensor {
  Ints shape;
  Tensor values;   // [count]
  Tensor indices;  // int64: [count] flat positions, or [count, rank].
};

// A container needs its `element_type` only when it is empty.
struct Sequence {
  std::vector<Value> elements;
  Type element_type;
};

struct Map {
  Tensor keys;  // [count], integers or strings.
  std::vector<Value> values;
  Type element_type;
};

struct Optional {
  std::shared_ptr<const Value> value;  // Null if empty.
  Type element_type;
};

// What a worker's ops and models take and give.
struct Value : std::variant<Tensor, SparseTensor, Sequence, Map, Optional> {
  using variant::variant;

  // Null if the value is of another kind.
  template <typename Kind>
  const Kind* As() const {
    return std::get_if<Kind>(this);
  }
};

struct ModelMetadata {
  struct Parameter {
    std::string name;
    Type type;
  };

  // Of the model's file, in hexadecimal.
  std::string sha256;
  // `inputs` are those without a default value.
  std::vector<Parameter> inputs;
  std::vector<Parameter> inputs_with_defaults;
  std::vector<Parameter> outputs;
};

}  // namespace insitu::sdk

#endif  // INSITU_VALUE_H_

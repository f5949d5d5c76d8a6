// The form of the tables that declare ND4J's ops. docs/nd4j.md describes them.
#ifndef SERVER_CATALOGUE_MAPPINGS_ND4J_TABLE_H_
#define SERVER_CATALOGUE_MAPPINGS_ND4J_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "common/base/errors.h"
#include "common/ops/lowering.h"
#include "insitu/v1/program.pb.h"

namespace insitu::nd4j {

using Descriptor = org::nd4j::ir::OpDescriptor;

// What an argument means, whichever argType it is listed under.
enum class Kind : uint8_t {
  kArray,    // An input to compute on.
  kScalar,   // Likewise, but a number may be given in its place.
  kUnused,   // Means nothing here. As an input, it is never given.
  kFlag,     // bool
  kInteger,  // int64_t
  kNumber,   // int64_t or double, as it was given.
  kList,     // Ints. By position, it takes all the remaining arguments.
  kType,     // DType. A number counts as in libnd4j's own enum.
};

// One place among an op's arguments of one argType.
struct Slot {
  std::string_view name;
  Kind kind = Kind::kArray;
  // The argument that it gives. Slots with one key must agree.
  std::string_view key = name;
  // False if ND4J's kernel reads it but its descriptor leaves it out.
  bool is_listed = true;
};
using Slots = std::vector<Slot>;

inline Slot Unlisted(Slot slot) {
  slot.is_listed = false;
  return slot;
}

inline constexpr std::string_view kDTypeKey = "dtype";
inline constexpr Slot kInput = {"input"};
inline constexpr Slot kInPlace = {"inPlace", Kind::kUnused};
inline constexpr Slot kDType = {"dtype", Kind::kType, kDTypeKey};
inline constexpr Slot kDataType = {"dataType", Kind::kType, kDTypeKey};
// Before a shape, these give its order: the negatives of 'c' and 'f'.
inline constexpr int64_t kRowMajor = -99;
inline constexpr int64_t kColumnMajor = -102;

struct Arguments {
  // By key. An op removes kDTypeKey if it has honoured it.
  Attributes::Entries values;
  // The keys that were given by position.
  std::set<std::string_view> unnamed;
};

struct Call : Arguments {
  Lowering& lowering;
  // The arrays, converted as the op's `conversion` says.
  Operands in;
  // Even if that input gave an argument.
  std::optional<DType> first_input_type;

  template <typename T>
  const T* Find(std::string_view key) const {
    auto found = values.find(key);
    return found == values.end() ? nullptr : std::get_if<T>(&found->second);
  }
  template <typename T>
  T Get(std::string_view key, const T& fallback = T()) const {
    const T* found = Find<T>(key);
    return found != nullptr ? *found : fallback;
  }
  template <typename T>
  absl::StatusOr<T> Require(std::string_view key) const {
    if (const T* found = Find<T>(key)) return *found;
    return PlanError("needs `", key, "`");
  }
  // A kNumber argument as a weak scalar.
  std::optional<Operand> Number(std::string_view key) const;
  // Removes and returns the requested type.
  DType TakeDType(DType fallback);

  Expr Op(std::string_view op, std::initializer_list<Expr> inputs,
          const Attributes& attributes = {}) const {
    return lowering.Call(op, inputs, attributes);
  }
  TensorType type(int input = 0) const { return lowering.type(in[input]); }
};

// How the arrays are converted before an op sees them.
enum class Conversion : uint8_t {
  kNone,
  kCommon,  // To one type. An integer array adopts a float one's.
  kFloat,   // Likewise, and to float64 if none is a float.
  kBool,    // Any other type is an error.
};

struct Op {
  std::string_view name;
  Descriptor::OpDeclarationType declaration = Descriptor::CUSTOM_OP_IMPL;
  // By argType, in order of argIndex.
  Slots inputs = {kInput};
  Slots integers;
  Slots doubles;
  Slots flags;
  Slots types = {kDType};
  std::vector<std::string_view> outputs = {"outputs"};

  size_t required_inputs = 1;
  // Takes any number of arrays, whatever `inputs` lists.
  bool is_variadic = false;
  Conversion conversion = Conversion::kNone;
  // Unless a type is requested, the result has the first input's.
  bool keeps_type = false;

  // One of our own ops, which takes the arrays and the arguments by key.
  std::string_view target;
  // Otherwise one of these.
  Expr (*lower)(Call&) = nullptr;
  absl::StatusOr<Operands> (*lower_many)(Call&) = nullptr;
};
using Ops = std::vector<Op>;

// An op's name, and the two members that tell it from its siblings.
struct Variant {
  std::string_view name;
  std::string_view target;
  Expr (*lower)(Call&) = nullptr;
};
void DeclareAlike(Ops& ops, const Op& shared,
                  std::initializer_list<Variant> variants);

// The families, one to a file.
void DeclareMath(Ops& ops);
void DeclareReductions(Ops& ops);
void DeclareShapes(Ops& ops);
void DeclareSelection(Ops& ops);
void DeclareCreation(Ops& ops);
void DeclareLinearAlgebra(Ops& ops);
void DeclareConvolution(Ops& ops);

// The arguments that are not inputs.
absl::StatusOr<Arguments> DecodeArguments(const Op& op,
                                          const v1::Instruction& instruction);
// Adds the arrays to `call.in`, and the other inputs to its arguments.
absl::Status DecodeInputs(const Op& op, const Operands& inputs, Call& call);
// Adds an input that gives an argument, and so must be a constant.
absl::Status DecodeConstant(const Slot& slot, const Operand& input, Call& call);

}  // namespace insitu::nd4j

#endif  // SERVER_CATALOGUE_MAPPINGS_ND4J_TABLE_H_

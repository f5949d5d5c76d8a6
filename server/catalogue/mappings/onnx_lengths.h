// Exported graphs compute their shapes with ordinary ops, so a plan follows the
// values of short integer vectors.
#ifndef SERVER_CATALOGUE_MAPPINGS_ONNX_LENGTHS_H_
#define SERVER_CATALOGUE_MAPPINGS_ONNX_LENGTHS_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "server/catalogue/mappings/onnx_table.h"

namespace insitu::native {

inline constexpr int64_t kRowCount = Operand::kRowCount;

// The elements of an input that could be a shape or a part of one.
std::optional<Ints> LengthsOf(const Call& c, size_t input);

// `result`, whose elements are `lengths`. Without a row count among them it is
// a constant, and so asks nothing of the sites.
Expr WithLengths(const Call& c, Expr result, std::optional<Ints> lengths);

// Whether every row count that `lengths` was made from is that of `x`.
bool CountsRowsOf(const Call& c, const Operand& lengths, const TensorType& x);

// Returns false if there is no exact result.
using LengthArithmetic = bool (*)(int64_t x, int64_t y, int64_t* result);
// `result`, which is `compute` of the two inputs, as a constant if they are
// known lengths.
Expr WithComputedLengths(const Call& c, Expr result, LengthArithmetic compute);

}  // namespace insitu::native

#endif  // SERVER_CATALOGUE_MAPPINGS_ONNX_LENGTHS_H_

// Lazy arrays. They record calls, and Session::Compute runs them; a mistake
// shows there, with the line that made it. Types, broadcasting and the meaning
// of each op are NumPy's. Lazy values are immutable, cheap to copy, safe to
// share between threads, and belong to no session.
#ifndef INSITU_ARRAY_H_
#define INSITU_ARRAY_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "insitu/op.h"
#include "insitu/value.h"

namespace insitu::sdk {

class Array;
class Table;

namespace internal {

struct Node;
struct ModelFile;

// One result of a recorded call.
struct Output {
  std::shared_ptr<const Node> node;
  int position = 0;
};

}  // namespace internal

// Whatever can be an op's input. It notes the line where it is converted, which
// is how an operator learns its caller's.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(const Array& array, Line line = Line::current());
  Operand(const Table& table, Line line = Line::current());
  Operand(const Tensor& tensor, Line line = Line::current());
  // An error is kept for Compute to return.
  Operand(const absl::StatusOr<Tensor>& tensor, Line line = Line::current());
  // Copied, as a 1-D array.
  template <typename T>
  Operand(const std::vector<T>& elements, Line line = Line::current())
      : Operand(Tensor::Of(elements, {std::ssize(elements)}), line) {}
  // A number adopts the other operand's type, as Python's do in NumPy 2.
  template <typename T>
    requires std::is_arithmetic_v<T>
  Operand(T number, Line line = Line::current())
      : Operand(Tensor::Of(std::vector<Widest<T>>(1, number), {}), line,
                /*weak=*/!std::is_same_v<T, bool>) {}
  Operand(const std::string& text, Line line = Line::current());
  Operand(const char* text, Line line = Line::current());
  // An optional input of an ONNX op that is left out.
  Operand(std::nullopt_t, Line line = Line::current()) : line_(line) {}
  // NOLINTEND(google-explicit-constructor)

 private:
  friend struct internal::Access;

  template <typename T>
  using Widest = std::conditional_t<
      std::is_same_v<T, bool>, bool,
      std::conditional_t<
          std::is_floating_point_v<T>, double,
          std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>>;

  Operand(const absl::StatusOr<Tensor>& tensor, Line line, bool weak);

  internal::Output output_;
  Line line_;
};

// The arguments of a reduction, as in {.axis = 0}.
struct Along {
  // Not set: all axes.
  std::optional<int64_t> axis = std::nullopt;
  bool keepdims = false;
};

class Array {
 public:
  // Makes a lazy array of a constant.
  explicit Array(const Operand& value);

  Array Sum(Along along = {}, Line line = Line::current()) const;
  Array Mean(Along along = {}, Line line = Line::current()) const;
  Array Min(Along along = {}, Line line = Line::current()) const;
  Array Max(Along along = {}, Line line = Line::current()) const;
  Array Any(Along along = {}, Line line = Line::current()) const;
  Array All(Along along = {}, Line line = Line::current()) const;
  Array Var(Along along = {}, double ddof = 0,
            Line line = Line::current()) const;
  Array Std(Along along = {}, double ddof = 0,
            Line line = Line::current()) const;

  Array AsType(DType dtype, Line line = Line::current()) const;
  // Reverses the axes.
  Array Transpose(Line line = Line::current()) const;
  // -1 is worked out, and -2 is the sites' rows.
  Array Reshape(const Ints& shape, Line line = Line::current()) const;
  Array ExpandDims(int64_t axis, Line line = Line::current()) const;
  // A single index drops the axis.
  Array Take(const Operand& indices, int64_t axis,
             Line line = Line::current()) const;
  // The same array. A job that uses the result pauses here for `insitu debug`;
  // with "nan", "inf" or "nonfinite", only if it has such an element.
  Array Breakpoint(const std::string& when = "",
                   Line line = Line::current()) const;

  // All are elementwise. Division is true division, also of integers.
  friend Array operator+(const Operand& x, const Operand& y);
  friend Array operator-(const Operand& x, const Operand& y);
  friend Array operator*(const Operand& x, const Operand& y);
  friend Array operator/(const Operand& x, const Operand& y);
  friend Array operator==(const Operand& x, const Operand& y);
  friend Array operator!=(const Operand& x, const Operand& y);
  friend Array operator<(const Operand& x, const Operand& y);
  friend Array operator<=(const Operand& x, const Operand& y);
  friend Array operator>(const Operand& x, const Operand& y);
  friend Array operator>=(const Operand& x, const Operand& y);
  friend Array operator&(const Operand& x, const Operand& y);
  friend Array operator|(const Operand& x, const Operand& y);
  friend Array operator^(const Operand& x, const Operand& y);
  friend Array operator-(const Operand& x);
  friend Array operator~(const Operand& x);

  // These rebind the name; copies keep the old value.
  Array& operator+=(const Operand& y) { return *this = *this + y; }
  Array& operator-=(const Operand& y) { return *this = *this - y; }
  Array& operator*=(const Operand& y) { return *this = *this * y; }
  Array& operator/=(const Operand& y) { return *this = *this / y; }

 private:
  friend struct internal::Access;

  explicit Array(internal::Output output) : output_(std::move(output)) {}

  internal::Output output_;
};

// Declares a constant as a parameter, such as the weights of an iteration. A
// site approves its name, type and shape, and then takes any value for it.
Array Parameter(const std::string& name, const Operand& value);

// Any op with one output, as in Call("nanmean", {x}, {{"axis", 0}}).
Array Call(const Op& op, const std::vector<Operand>& inputs,
           const Attributes& attributes = {}, Line line = Line::current());
// Any op with `output_count` outputs.
std::vector<Array> CallWithOutputs(int output_count, const Op& op,
                                   const std::vector<Operand>& inputs,
                                   const Attributes& attributes = {},
                                   Line line = Line::current());

Array Abs(const Operand& x);
Array Sqrt(const Operand& x);
Array Exp(const Operand& x);
Array Log(const Operand& x);
Array Log1p(const Operand& x);
Array Tanh(const Operand& x);
Array IsNan(const Operand& x);
Array Power(const Operand& x, const Operand& y);
Array Minimum(const Operand& x, const Operand& y);
Array Maximum(const Operand& x, const Operand& y);
Array Where(const Operand& condition, const Operand& x, const Operand& y);
Array MatMul(const Operand& a, const Operand& b);
Array Solve(const Operand& a, const Operand& b);
Array Inverse(const Operand& a);
Array ColumnStack(const std::vector<Operand>& columns,
                  Line line = Line::current());

struct ModelOptions {
  // Runs the model on one row at a time, so that it cannot mix rows.
  bool row_by_row = false;
};

// An ONNX model for programs. Get one from Session::LoadModel.
class Model {
 public:
  const ModelMetadata& metadata() const { return metadata_; }

  // One array for each of the model's outputs.
  std::vector<Array> operator()(const std::vector<Operand>& inputs,
                                ModelOptions options = {},
                                Line line = Line::current()) const;

 private:
  friend struct internal::Access;

  Model() = default;

  std::shared_ptr<const internal::ModelFile> file_;
  ModelMetadata metadata_;
};

}  // namespace insitu::sdk

#endif  // INSITU_ARRAY_H_

// How a procedure writes its programs: the calls of docs/ops.md, recorded after
// those of the program that gives its input. Mistakes show when a step runs.
#ifndef SERVER_PROCEDURES_RECORDING_H_
#define SERVER_PROCEDURES_RECORDING_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/ops/attributes.h"
#include "common/types/tensor.h"

namespace insitu::procedures {

class Recording;

// An array or a table that has not been computed.
struct Lazy {
  Recording* recording = nullptr;
  uint64_t id = 0;
};

class Recording {
 public:
  virtual ~Recording() = default;

  virtual std::vector<Lazy> Call(int output_count, std::string_view op,
                                 const std::vector<Lazy>& inputs,
                                 const Attributes& attributes) = 0;
  // Part of what a site approves. A weak scalar takes the other operand's type.
  virtual Lazy Literal(const Tensor& value, bool weak) = 0;
  // A float64 array whose value each run of a step gives anew, so that one
  // approval serves every iteration.
  virtual Lazy Parameter(std::string name, Shape shape) = 0;
};

// These need at least one input, and record where that one is recorded.
Lazy Call(std::string_view op, const std::vector<Lazy>& inputs,
          const Attributes& attributes = {});
std::vector<Lazy> CallWithOutputs(int output_count, std::string_view op,
                                  const std::vector<Lazy>& inputs,
                                  const Attributes& attributes = {});

// Literals, recorded where `beside` is.
Lazy Literal(Lazy beside, const Tensor& value);
Lazy WeakScalar(Lazy beside, double value);

Lazy ColumnOf(Lazy table, const std::string& name);
Lazy MatrixOf(Lazy table, const Strings& names);
// The rows in which none of these columns is missing.
Lazy CompleteRows(Lazy table, const Strings& names);
// Adds or replaces a column. A refusal calls the values by this name.
Lazy WithColumn(Lazy table, const std::string& name, Lazy values);
// [rows] as [rows, 1].
Lazy AsColumn(Lazy vector);
Lazy SumOverRows(Lazy x);
// a.T @ b
Lazy CrossProduct(Lazy a, Lazy b);

Lazy operator-(Lazy x);
Lazy operator+(Lazy a, Lazy b);
Lazy operator-(Lazy a, Lazy b);
Lazy operator*(Lazy a, Lazy b);
Lazy operator/(Lazy a, Lazy b);
Lazy operator+(Lazy a, double b);
Lazy operator-(Lazy a, double b);
Lazy operator*(Lazy a, double b);
Lazy operator/(Lazy a, double b);
Lazy operator+(double a, Lazy b);
Lazy operator-(double a, Lazy b);
Lazy operator*(double a, Lazy b);
Lazy operator/(double a, Lazy b);

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_RECORDING_H_

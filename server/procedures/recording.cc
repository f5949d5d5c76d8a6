#include "server/procedures/recording.h"

namespace insitu::procedures {

std::vector<Lazy> CallWithOutputs(int output_count, std::string_view op,
                                  const std::vector<Lazy>& inputs,
                                  const Attributes& attributes) {
  return inputs[0].recording->Call(output_count, op, inputs, attributes);
}

Lazy Call(std::string_view op, const std::vector<Lazy>& inputs,
          const Attributes& attributes) {
  return CallWithOutputs(1, op, inputs, attributes)[0];
}

Lazy Literal(Lazy beside, const Tensor& value) {
  return beside.recording->Literal(value, /*weak=*/false);
}

Lazy WeakScalar(Lazy beside, double value) {
  return beside.recording->Literal(Tensor::Scalar(value), /*weak=*/true);
}

Lazy ColumnOf(Lazy table, const std::string& name) {
  return Call("table.column", {table}, {{"name", name}});
}

Lazy MatrixOf(Lazy table, const Strings& names) {
  return Call("table.to_array",
              {Call("table.select", {table}, {{"columns", names}})});
}

Lazy CompleteRows(Lazy table, const Strings& names) {
  return Call("table.dropna", {table}, {{"columns", names}});
}

Lazy WithColumn(Lazy table, const std::string& name, Lazy values) {
  return Call("table.assign", {table, values}, {{"name", name}});
}

Lazy AsColumn(Lazy vector) {
  return Call("expand_dims", {vector}, {{"axis", Ints{1}}});
}

Lazy SumOverRows(Lazy x) { return Call("sum", {x}, {{"axis", Ints{0}}}); }

Lazy CrossProduct(Lazy a, Lazy b) {
  return Call("matmul", {Call("transpose", {a}), b});
}

Lazy operator-(Lazy x) { return Call("negative", {x}); }
Lazy operator+(Lazy a, Lazy b) { return Call("add", {a, b}); }
Lazy operator-(Lazy a, Lazy b) { return Call("subtract", {a, b}); }
Lazy operator*(Lazy a, Lazy b) { return Call("multiply", {a, b}); }
Lazy operator/(Lazy a, Lazy b) { return Call("divide", {a, b}); }
Lazy operator+(Lazy a, double b) { return a + WeakScalar(a, b); }
Lazy operator-(Lazy a, double b) { return a - WeakScalar(a, b); }
Lazy operator*(Lazy a, double b) { return a * WeakScalar(a, b); }
Lazy operator/(Lazy a, double b) { return a / WeakScalar(a, b); }
Lazy operator+(double a, Lazy b) { return WeakScalar(b, a) + b; }
Lazy operator-(double a, Lazy b) { return WeakScalar(b, a) - b; }
Lazy operator*(double a, Lazy b) { return WeakScalar(b, a) * b; }
Lazy operator/(double a, Lazy b) { return WeakScalar(b, a) / b; }

}  // namespace insitu::procedures

// Uses the installed SDK as an application does, and prints what comes back for
// test_cpp_sdk.py to judge. A comment "@name" marks the line that an error must
// name. Usage: scenarios SCENARIO ADDRESS MODEL_FOLDER IDENTITY
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <map>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "insitu/insitu.h"

namespace {

using insitu::Array;
using insitu::Call;
using insitu::DType;
using insitu::Ints;
using insitu::Session;
using insitu::Strings;
using insitu::Table;
using insitu::Tensor;
using insitu::Value;
using Doubles = std::vector<double>;
using Floats = std::vector<float>;

std::string Hex(std::string_view bytes) {
  std::string hex;
  for (unsigned char byte : bytes) {
    hex += "0123456789abcdef"[byte >> 4];
    hex += "0123456789abcdef"[byte & 15];
  }
  return hex;
}

// Each of these gives a Python expression.
std::string Py(const std::string& text) { return "text('" + Hex(text) + "')"; }
std::string Py(int64_t number) { return std::to_string(number); }
std::string Py(const Tensor& tensor);
std::string Py(const Value& value);
std::string Py(const insitu::Column& column);
template <typename T>
std::string Py(const absl::StatusOr<T>& result);
std::string Py(const insitu::Type::Dim& dim) {
  return dim.length ? Py(*dim.length) : Py(dim.name);
}
template <typename T>
std::string Py(const std::vector<T>& items) {
  std::string text = "[";
  for (const T& item : items) text += Py(item) + ",";
  return text + "]";
}
std::string Py(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString)
    return Py(*tensor.ToVector<std::string>());
  return "tensor(" + Py(static_cast<int>(tensor.dtype())) + "," +
         Py(tensor.shape()) + ",'" + Hex(tensor.bytes()) + "')";
}
std::string Py(const Value& value) {
  if (const auto* tensor = value.As<Tensor>()) return Py(*tensor);
  if (const auto* list = value.As<insitu::Sequence>())
    return Py(list->elements);
  if (const auto* map = value.As<insitu::Map>()) {
    return "dict(zip(" + Py(map->keys) + "," + Py(map->values) + "))";
  }
  const auto& held = value.As<insitu::Optional>()->value;
  return held == nullptr ? "None" : Py(*held);
}
std::string Py(const insitu::Column& column) {
  return "(" + Py(column.name) + "," + Py(column.values) + ")";
}
std::string Py(const insitu::Type& type) {
  return "(" + Py(static_cast<int>(type.kind)) + "," +
         (type.element ? Py(*type.element)
                       : Py(static_cast<int>(type.dtype)) + "," +
                             Py(type.shape.value())) +
         ")";
}
std::string Py(const absl::Status& status) {
  return "Status(" + Py(absl::StatusCodeToString(status.code())) + "," +
         Py(std::string(status.message())) + "," + Py(insitu::RuleOf(status)) +
         "," + Py(insitu::SitesOf(status)) + ")";
}
template <typename T>
std::string Py(const absl::StatusOr<T>& result) {
  return result.ok() ? Py(*result) : Py(result.status());
}

template <typename T>
void Show(const char* name, const T& result) {
  std::cout << name << ' ' << Py(result) << '\n' << std::flush;
}

// Lets the test change the cluster.
void Pause() {
  Show("pause", 0);
  std::cin.get();
}

Doubles Counting(size_t count) {
  Doubles numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0.0);
  return numbers;
}

void Arrays(const Session& session) {
  const Table all("visits");
  const Table t = all.DropNa({"age", "bmi"});
  const Array x = t.Select({"age", "bmi"}).ToArray();
  const Array age = t.Column("age");
  const Array bmi = t.Column("bmi");
  Array changed = age;
  changed += 1;
  changed *= bmi;
  changed -= 2;
  changed /= 4;
  const Array old = age > 50;
  const Array heavy = bmi >= 27;
  insitu::RunReport report;
  Show("reductions",
       session.ComputeAll({x.Sum(), x.Mean({.axis = 0}), x.Var({0}, 1),
                           x.Std({.axis = 0, .keepdims = true}), x.Min({0}),
                           x.Max({0}), old.Any(), old.All(), t.Count()},
                          {.report = &report}));
  Show("rounds", report.rounds);
  Show("east",
       Strings{report.sites[0].name, std::to_string(report.sites[0].rows)});
  Show("operators",
       session.ComputeAll({changed, -age, age == 40, age != 40, age < 40,
                           40 <= age, old & heavy, old | heavy, old ^ heavy,
                           ~old, x * Doubles{2, 3}}));
  Show("functions",
       session.ComputeAll({Abs(bmi - 27), Sqrt(bmi), Exp(bmi), Log(bmi),
                           Log1p(bmi), Tanh(bmi / 30), IsNan(all.Column("bmi")),
                           Power(bmi, 2), Minimum(age, bmi), Maximum(age, 50),
                           Where(old, bmi, 0), insitu::ColumnStack({bmi, age}),
                           x.Take(1, 1), age.ExpandDims(1),
                           x.Reshape({-2, 2, 1})}));
  const Array narrow = age.AsType(DType::kFloat32);
  Show("promotion",
       session.ComputeAll({narrow * 2.5, narrow * Tensor::Of<double>({2.5}, {}),
                           age.AsType(DType::kInt8) + size_t{1}, old + true}));
  Show("tables",
       session.ComputeAll(
           {all.Filter(all.Column("ward") == "größe").Count(),
            all.DropNa().Count(), all.Assign("b", 2).Column("b").Sum(),
            Table("visits", {.sites = Strings{"east", "south"}}).Count(),
            Table("visits", {.exclude = {"east"}}).Count()}));
  Show("groups", session.Compute(all.GroupSum({"ward"}, {"age"})));
  Show("eigh", session.ComputeAll(insitu::CallWithOutputs(
                   2, "linalg.eigh", {MatMul(x.Transpose(), x)})));
  Show("nanmean",
       session.Compute(Call("nanmean", {all.Column("bmi")}, {{"axis", 0}})));
  Show("type", session.TypeOf(x));
  Show("columns", session.ColumnsOf(t.Select({"bmi", "age"})));
  Show("explain", session.Explain({x.Mean()}));  // @explain
}

void OnnxOps(const Session& session) {
  const Array age = Table("visits").Column("age");
  Show("clip", session.Compute(
                   Call({"Clip", "ai.onnx", 13},
                        {age, std::nullopt, Tensor::Of<double>({50}, {})})));
  Show("leaky",
       session.Compute(Call("LeakyRelu", {(age - 50).AsType(DType::kFloat32)},
                            {{"alpha", 0.5}})));
}

void Errors(const Session& session, const std::string& address) {
  const Table t("visits");
  const Array x = t.Select({"age", "id"}).ToArray();
  const Array wrong = x + Doubles{1, 2, 3};        // @operator
  Show("operator", session.Compute(wrong.Sum()));  // @asked
  Array compound = x;
  compound *= Doubles{1, 2, 3};  // @compound
  Show("compound", session.Compute(compound.Sum()));
  const Array product = MatMul(x, x);  // @function
  Show("function", session.Compute(product));
  const Array absent = t.Column("agee");  // @column
  Show("column", session.Compute(absent.Sum()));
  const Array unknown = Call("dance", {x});  // @op
  Show("op", session.Explain({unknown}));
  const Array unfilled = x + Tensor::Of<double>({1, 2, 3}, {2});  // @tensor
  Show("tensor", session.Compute(unfilled));
  const Array latin = t.Column("gr\xf6\xdf");  // @utf8
  Show("utf8", session.Compute(latin));
  const Array rare = t.Column("rare").Sum();  // @policy
  Show("policy", session.Compute(rare));
  Show("zero", session.Compute(rare, {.timeout = absl::Seconds(0)}));  // @zero
  const std::string beyond = "0.0.0.0" + address.substr(address.rfind(':'));
  Show("remote", Session::Connect(beyond).status());  // @remote
  Show("unrelated", session.Compute(t.Count()));
  Show("item", session.Compute(t.Count())->Item<double>().status());
}

void Debugging(const Session& session) {
  const Array age = Table("visits").Column("age");
  const Array total = Log(-age).Sum();  // @numerics
  const absl::Status failure =
      session.Compute(total, {.check_numerics = true}).status();
  Show("numerics", failure);
  const insitu::StackFrame frame = insitu::StackOf(failure).at(0);
  Show("frame", Strings{frame.file + ":" + Py(frame.line), frame.function});
  const auto plan = session.Explain({total}, {.stacks = true}).value();
  Show("plan", Strings{plan.text, plan.dot, plan.trace});
  insitu::RunReport report;
  const auto profile =
      session.Explain({total}, {.analyze = true, .run = {.report = &report}})
          .value();
  Show("profile", Strings{profile.text, profile.dot, profile.trace});
  Show("rows", report.total_rows);
}

void Iteration(const Session& session) {
  const Array age = Table("visits").Column("age");
  Ints cached;
  double centre = 0.25;
  for (int step = 0; step < 4; ++step) {
    insitu::RunReport report;
    const Array next = 0.5 * (age - centre).Mean() + centre;
    centre = *session.Compute(next, {.report = &report})->Item<double>();
    cached.push_back(report.plan_was_cached);
  }
  Show("cached", cached);
  Show("centre", Tensor::Of<double>({centre}, {}));

  Array chain(0);
  for (int link = 1; link <= 100'000; ++link) {
    chain = -chain + 1;
    if (link == 2001) Show("chain", session.Compute(chain));
  }

  std::vector<absl::StatusOr<Tensor>> sums(4);
  std::vector<std::jthread> threads;
  const Array shared(Counting(300'000));
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back(
        [&, i] { sums[i] = session.Compute(shared.Sum() * i); });
  }
  threads.clear();
  Show("threads", sums);
}

void Uploads(const Session& session, const std::string& folder) {
  {
    const Array large(Counting(400'000));
    const insitu::Model model =
        session.LoadModel(folder + "/score.onnx").value();
    const Array score = model({Tensor::Of(Floats{1, 2}, {1, 2})})[0];
    Show("first", session.ComputeAll({large.Sum(), score}));
    Show("second", session.ComputeAll({large.Max(), score}));
  }
  Show("third", session.Compute(Array(1) + 2));
}

void Restart(const Session& session, const std::string& folder) {
  const Array large(Counting(400'000));
  const Array result = large * Table("visits").Count();
  const insitu::Model model = session.LoadModel(folder + "/score.onnx").value();
  const Array scores = model({Tensor::Of(Floats{1, 2}, {1, 2})})[0];
  Show("before", session.ComputeAll({result, scores}));
  Pause();
  Show("down", session.Compute(result));  // @down
  Pause();
  Show("after", session.ComputeAll({result, scores}));
}

void Timeouts(const Session& session) {
  const Array count = Table("visits").Count();
  Show("late", session.Compute(count, {.timeout = absl::Milliseconds(300)}));
  std::stop_source source;
  const std::jthread canceller([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    source.request_stop();
  });
  Show("cancelled", session.Compute(count, {.timeout = absl::Hours(1),
                                            .stop = source.get_token()}));
  Pause();
  Show("waited", session.Compute(count, {.timeout = absl::Hours(1)}));
}

void Models(const Session& session, const std::string& folder) {
  const Array x = Table("visits")
                      .DropNa({"bmi"})
                      .Select({"age", "bmi"})
                      .ToArray()
                      .AsType(DType::kFloat32);
  for (const char* name : {"first", "again"}) {
    const insitu::Model model =
        session.LoadModel(folder + "/score.onnx").value();
    Show("sha256", model.metadata().sha256);
    Show("input", model.metadata().inputs[0].type);
    const std::vector<Array> outputs = model({x});
    Show(name, session.ComputeAll({outputs[0].Mean({0}), outputs[1].Sum()}));
  }
  const insitu::Model mixing =
      session.LoadModel(folder + "/mixing.onnx").value();
  const Array mixed = mixing({x})[0];  // @mixing
  Show("mixing", session.Compute(mixed.Sum()));
  Show("row_by_row",
       session.Compute(mixing({x}, {.row_by_row = true})[0].Sum()));
  Show("absent",
       session.LoadModel(folder + "/absent.onnx").status());        // @absent
  Show("garbage", session.LoadModelFromBytes("garbage").status());  // @garbage
}

void AtWorker(const std::string& address, const std::string& folder,
              const insitu::ConnectOptions& options) {
  Show("wrong_daemon", Session::Connect(address, options).status());
  const insitu::Worker worker =
      insitu::Worker::Connect(address, options).value();
  const Tensor a = *Tensor::Of(Floats{1, 2, 3, 4}, {2, 2});
  Show("ops", worker.ListOps("ai.onnx"));
  Show("gemm", worker.Execute("Gemm", {a, a}, {{"transA", 1}, {"alpha", 0.5}}));
  Show("large",
       worker.Execute("negative", {*Tensor::Of(Counting(300'000), {300'000})}));
  Show("clip",
       worker.Execute("Clip", {a, std::nullopt, *Tensor::Of(Floats{2}, {})}));
  Show("filled", worker.Execute("ConstantOfShape", {*Tensor::Of(Ints{2}, {1})},
                                {{"value", *Tensor::Of(Ints{7}, {1})}}));
  const insitu::Type floats = {
      insitu::Type::Kind::kTensor, DType::kFloat32, {}, {}};
  Show("sequence",
       worker.Execute("SequenceInsert", {insitu::Sequence{{}, floats}, a}));
  Show("optional", worker.Execute("OptionalHasElement",
                                  {insitu::Optional{nullptr, floats}}));
  Show("bad_op", worker.Execute("dance", {a}));  // @bad_op

  Show("loaded", worker.LoadModel("zip", folder + "/zip.onnx").status());
  Show("output", worker.GetModelMetadata("zip").value().outputs[0].type);
  Show("listed", worker.ListModels());
  Show("run", worker.RunModel("zip", {{"X", a}}));
  Show("unloaded", worker.UnloadModel("zip"));
  Show("gone", worker.RunModel("zip", {{"X", a}}));  // @gone
}

void Secure(const Session& session) {
  using insitu::Parameter;
  const Array age = Table("visits").Column("age");
  insitu::RunReport report;
  Show("sums", session.ComputeAll({(age * Parameter("a", 2)).Sum(),
                                   (age * Parameter("b", Doubles{3})).Sum()},
                                  {.report = &report}));
  Show("report", Ints{report.secure_aggregation, report.total_rows,
                      report.sites.at(0).rows_are_hidden});
  Show("weak",
       session.TypeOf(age.AsType(DType::kFloat32) * Parameter("a", 0.5)));
  Show("lazy", session.Compute(Parameter("a", age)));  // @lazy
  Show("unnamed", session.Compute(Parameter("", 1)));  // @unnamed
}

void Approval(const Session& session) {
  const Array age = Table("visits").Column("age");
  Show("before", session.Compute((age * insitu::Parameter("a", 2.0)).Sum()));
  Pause();
  Show("after", session.Compute((age * insitu::Parameter("a", 3.0)).Sum()));
  Show("literal", session.Compute((age * 3.0).Sum()));
}

void Breakpoints(const Session& session) {
  const Table t = Table("visits").Breakpoint("inf");
  const Array age = t.Column("age").Breakpoint();  // @paused
  std::jthread debugger(Pause);
  const auto sum = session.Compute(age.Sum());
  debugger.join();
  Show("sum", sum);
  Show("odd", session.Compute(age.Breakpoint("odd").Sum()));  // @odd
}

void Relay(const std::string& address, insitu::ConnectOptions options) {
  options.site = "größe";
  const auto worker = insitu::Worker::Connect(address, options).value();
  Show("large",
       worker.Execute("negative", {*Tensor::Of(Counting(300'000), {300'000})}));
  Pause();
  Show("offline", worker.ListModels());
  Show("no_identity", Session::Connect(address).status());  // @no_identity
  Show("no_folder",
       Session::Connect(address, {.identity = "nowhere"}).status());
  const auto at_site = Session::Connect(address, options);  // @session_site
  Show("session_site", at_site.status());
}

// `folder` has visits.parquet and cells.csv.
void Pool(const Session& session, const std::string& folder) {
  const Array rows = Scatter(Tensor::Of(Counting(300'000), {100'000, 3}));
  insitu::RunReport report;
  Show("sums", session.Compute(rows.Sum({.axis = 0}), {.report = &report}));
  Show("pool_workers", std::ssize(report.pool));
  Show("random", session.Compute(insitu::Random({5, 2}, 7)));
  const Table visits = insitu::ReadParquet({folder + "/visits.parquet"});
  const Table cells = insitu::ReadCsv(
      {folder + "/cells.csv"}, {.columns = {"x"}, .missing = {{"*", {"?"}}}});
  Show("cells", session.Compute(cells.Column("x")));

  const Table old =
      session.Persist(visits.Filter(visits.Column("age") > 40)).value();
  const Array doubled = session.Persist((rows * 2).Transpose()).value();
  const Array total = session.Persist(rows.Sum()).value();
  Show("persisted", session.ComputeAll({doubled.Sum({.axis = 1}), total}));
  Show("table_rows",
       session.WriteParquet(old, folder + "/old", {.columns = {"id"}}));
  Show("array_rows", session.WriteParquet(rows, folder + "/rows",
                                          {.columns = {"a", "b", "c"}}));
  Show("pinned", session.Persist(Table("visits")).status());  // @pinned
  const Table absent = insitu::ReadParquet({folder + "/absent"});
  Show("no_files", session.Compute(absent.Count()));  // @no_files

  Pause();
  Show("again", session.ComputeAll({visits.Count(), rows.Sum()}));
  Show("lost", session.Compute(old.Count()));  // @lost
}

}  // namespace

int main(int argc, char** argv) {
  const Strings words(argv, argv + argc);
  const std::string& scenario = words.at(1);
  const insitu::ConnectOptions options = {
      .identity = words.at(4), .secure_aggregation = scenario == "secure"};
  if (scenario == "refused") {
    const auto worker = insitu::Worker::Connect(words.at(2), options);
    Show("refused",
         worker.ok() ? worker->ListModels().status() : worker.status());
    return 0;
  }
  if (scenario == "relay") {
    Relay(words.at(2), options);
    return 0;
  }
  if (scenario == "worker") {
    AtWorker(words.at(2), words.at(3), options);
    return 0;
  }
  const Session session = Session::Connect(words.at(2), options).value();
  if (scenario == "secure") Secure(session);
  if (scenario == "approval") Approval(session);
  if (scenario == "breakpoints") Breakpoints(session);
  if (scenario == "arrays") Arrays(session);
  if (scenario == "onnx_ops") OnnxOps(session);
  if (scenario == "errors") Errors(session, words.at(2));
  if (scenario == "debugging") Debugging(session);
  if (scenario == "iteration") Iteration(session);
  if (scenario == "uploads") Uploads(session, words.at(3));
  if (scenario == "restart") Restart(session, words.at(3));
  if (scenario == "timeouts") Timeouts(session);
  if (scenario == "pool") Pool(session, words.at(3));
  if (scenario == "models") Models(session, words.at(3));
}

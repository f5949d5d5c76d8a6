#include <fstream>
#include <sstream>

#include "common/program/diagnostics.h"
#include "common/program/instruction.h"
#include "common/program/lowered_program.h"
#include "common/program/program_builder.h"
#include "google/protobuf/text_format.h"
#include "tests/support/matchers.h"

namespace insitu {
namespace {

Constants ConstantsOf(const v1::Program& program) {
  return DecodeConstants(program, [](uint64_t) { return Value(); }).value();
}

std::string KeyOf(const v1::Program& program) {
  return ProgramKey(program, ConstantsOf(program));
}

absl::Status Lower(const v1::Program& program) {
  return AtUsersLine(
      program, LowerProgram(program, ConstantsOf(program), nullptr).status());
}

v1::Program Sum(const Tensor& x, const Tensor& y) {
  ProgramBuilder b;
  return b.Build({b.Call("add", {b.Constant(x), b.Constant(y)})}).value();
}

TEST(ProgramKey, OmitsValuesAndLocationsButNotTypesOrEquality) {
  const std::string key = KeyOf(Sum(Tensor::Scalar(1.0), Tensor::Scalar(2.0)));
  v1::Program other = Sum(Tensor::Scalar(5.0), Tensor::Scalar(7.0));
  other.mutable_instructions(0)->set_location("elsewhere");
  EXPECT_EQ(KeyOf(other), key);
  EXPECT_NE(KeyOf(Sum(Tensor::Scalar(1.0), Tensor::Scalar(1.0))), key);
  EXPECT_NE(KeyOf(Sum(Tensor::Scalar(1.0), Tensor::Scalar(2.0F))), key);
  EXPECT_NE(KeyOf(Sum(Tensor::Scalar(1.0), Tensor::Vector<double>({2}))), key);
}

TEST(ProgramBuilder, AnErrorNamesTheCallersFileAndLine) {
  ProgramBuilder b;
  const auto x = b.Constant(Tensor::Vector<double>({1, 2, 3}));
  const auto y = b.Constant(Tensor::Vector<double>({1, 2}));
  const int line = __LINE__ + 1;
  const auto sum = b.Call("add", {x, y});
  EXPECT_THAT(Lower(b.Build({sum}).value()),
              StatusIs(StatusCode::kInvalidArgument,
                       HasSubstr("program_test.cc:" + std::to_string(line) +
                                 ": add: shapes (3,) and (2,)")));
}

TEST(LocationText, ReadsTheOlderFormAndSurvivesABadIndex) {
  v1::Program program;
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(
      R"(instructions { location: "a" } instructions { location: "b" }
         debug_info {
           files: "study.py"
           traces { key: "a" value { file_line_cols { line: 14 } } }
           traces { key: "b" value { file_line_cols { file_index: 1 } } } })",
      &program));
  EXPECT_EQ(LocationText(program, 0), "study.py:14");
  EXPECT_EQ(LocationText(program, 1), "instruction 1");
  EXPECT_EQ(LocationText(program, 2), "");
}

TEST(LowerProgram, MalformedProgramsAreNamedErrors) {
  auto with = [](auto change) {
    v1::Program program = Sum(Tensor::Scalar(1.0), Tensor::Scalar(2.0));
    change(program, *program.mutable_instructions(0));
    return std::string(Lower(program).message());
  };
  EXPECT_EQ(with([](auto&, auto&) {}), "");
  EXPECT_THAT(with([](auto&, auto& add) { add.set_inputs(0, 77); }),
              HasSubstr("id 77 is used before"));
  EXPECT_THAT(with([](auto&, auto& add) { add.set_outputs(0, add.inputs(0)); }),
              HasSubstr("defined twice"));
  EXPECT_THAT(with([](auto&, auto& add) { add.add_inputs(add.inputs(0)); }),
              HasSubstr("takes 2 input(s)"));
  EXPECT_THAT(with([](auto&, auto& add) { add.mutable_op()->set_name("Add"); }),
              HasSubstr("did you mean `add`"));
  EXPECT_THAT(with([](auto&, auto& add) { add.set_opset(2); }),
              HasSubstr("opset 2"));
  EXPECT_THAT(with([](auto&, auto& add) { add.set_type(v1::BREAKPOINT); }),
              HasSubstr("CONTROL_PROGRAM, FEDERATED and SPARK"));
  EXPECT_THAT(with([](auto& program, auto&) { program.set_format_version(2); }),
              HasSubstr("format version 2"));
}

TEST(Instruction, ListsRepeatAndAnEmptyOneRidesBeside) {
  const Attributes given = {{"dataset", "visits"},
                            {"sites", Strings{"north", "south"}},
                            {"exclude", Strings{}}};
  v1::Instruction instruction;
  EncodeCall("table", given, instruction);
  ASSERT_EQ(instruction.op().argdescriptor_size(), 3);
  const auto& last = instruction.op().argdescriptor(2);
  EXPECT_EQ(last.stringvalue(), "south");
  EXPECT_TRUE(last.isarray());
  EXPECT_EQ(last.argindex(), 2);
  EXPECT_EQ(instruction.attributes_size(), 1);
  EXPECT_EQ(DecodeCall(instruction).value().attributes.entries(),
            given.entries());
}

TEST(Instruction, Nd4jsOwnOpListHasItsKnownSizeOnTheWire) {
  const std::ifstream file(INSITU_SHARED_DATA "/nd4j/nd4j-op-def.pbtxt");
  if (!file) GTEST_SKIP() << "the shared data folder is absent";
  std::ostringstream text;
  text << file.rdbuf();
  org::nd4j::ir::OpDescriptorList list;
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(text.str(), &list));
  EXPECT_EQ(list.oplist_size(), 707);
  EXPECT_EQ(list.ByteSizeLong(), 65935U);
}

}  // namespace
}  // namespace insitu

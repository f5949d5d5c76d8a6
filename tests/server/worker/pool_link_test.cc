// A pool worker against a coordinator that makes its messages by hand.
#include <functional>
#include <thread>

#include "common/program/diagnostics.h"
#include "common/program/instruction.h"
#include "common/program/type_proto.h"
#include "server/worker/pool/pool_link_server.h"
#include "tests/support/matchers.h"
#include "tests/support/pipe.h"

namespace insitu {
namespace {

using internal::PoolRequest;
using internal::PoolTask;

struct Call {
  PoolTask& task() { return *request.mutable_task(); }
  v1::Stage& stage() { return *task().mutable_stage(); }

  v1::Instruction& Add(std::string_view op, std::vector<uint64_t> inputs,
                       const Attributes& attributes = {}) {
    v1::Instruction& instruction = *stage().add_instructions();
    EncodeCall(op, attributes, instruction);
    instruction.set_type(v1::SPARK);
    instruction.mutable_inputs()->Assign(inputs.begin(), inputs.end());
    instruction.add_outputs(stage().instructions_size());
    return instruction;
  }

  void AddLeaf(const std::string& block) {
    *Add("pool.partition", {}).add_output_types() =
        ToTypeProto({DType::kFloat64, {RowDim(0)}});
    task().add_leaves()->set_block(block);
  }

  void AddOutput(uint64_t id, v1::Placement placement) {
    v1::Stage::Output& output = *stage().add_outputs();
    output.set_id(id);
    output.set_placement(placement);
  }

  PoolRequest request;
  std::vector<Value> values;
};

// The sum of a - b. Its ids are 1 to 4.
Call SumOfDifferences() {
  Call call;
  call.request.set_analyst("ann");
  call.request.set_deadline_ms(600'000);
  call.AddLeaf("a");
  call.AddLeaf("b");
  call.Add("subtract", {1, 2});
  call.Add("sum", {3}, {{"axis", Ints{0}}});
  call.AddOutput(4, v1::PLACEMENT_PARTIAL);
  call.task().set_rows(3);
  call.task().add_attached("a");
  call.task().add_attached("b");
  call.values = {Tensor::Vector<double>({10, 20, 30}),
                 Tensor::Vector<double>({1, 2, 3})};
  return call;
}

Call WithoutBlocks(Call call) {
  call.task().clear_attached();
  call.values.clear();
  return call;
}

class PoolLinkTest : public testing::Test {
 protected:
  struct Answer {
    absl::Status status() const {
      return reply.has_error() ? FromProto(reply.error()) : absl::OkStatus();
    }
    std::vector<double> numbers(int value = 0) const {
      return ElementsOf<double>(*values.at(value).As<Tensor>());
    }

    internal::PoolReply reply;
    std::vector<Value> values;
  };

  static internal::PoolHello PrivateHello() {
    internal::PoolHello hello;
    hello.set_threads(2);
    hello.set_is_private(true);
    hello.set_analyst("ann");
    return hello;
  }

  void SetUp() override { ASSERT_TRUE(link_.Receive().ok()); }
  void TearDown() override { pipe_.Cut(); }

  void Send(const internal::PoolMessage& message,
            std::vector<Value> values = {}) {
    Envelope envelope = {.values = std::move(values)};
    envelope.message.set_pool(message.SerializeAsString());
    ASSERT_THAT(link_.Send(envelope, absl::InfiniteFuture()), IsOk());
  }

  Answer Ask(Call call) {
    call.request.set_id(++last_id_);
    if (call.task().has_stage()) {
      call.task().set_stage_key(absl::StrCat(
          std::hash<std::string>()(call.stage().SerializeAsString())));
    }
    internal::PoolMessage message;
    *message.mutable_request() = call.request;
    Send(message, call.values);
    const Envelope envelope = link_.Receive().value();
    EXPECT_TRUE(message.ParseFromString(envelope.message.pool()));
    EXPECT_EQ(message.reply().id(), last_id_);
    return {message.reply(), envelope.values};
  }

  uint64_t last_id_ = 0;
  const std::unique_ptr<SpillFile> spill_ = SpillFile::Open({}, 0).value();
  const std::unique_ptr<PoolFiles> files_ = PoolFiles::Create({}).value();
  Runtime runtime_{{}, 1};
  Gpu gpu_;
  const PoolMeans means_ = {PrivateHello(), 1 << 20,  *spill_,
                            *files_,        runtime_, gpu_};
  Pipe pipe_;
  Link link_{pipe_.end(0)};
  std::jthread worker_{
      [this] { PoolLinkServer(means_, pipe_.end(1)).Serve().IgnoreError(); }};
};

TEST_F(PoolLinkTest, HoldsBlocksUntilTheyAreFreed) {
  EXPECT_THAT(Ask(WithoutBlocks(SumOfDifferences())).reply.missing_blocks(),
              ElementsAre("a", "b"));
  Call only_blocks = SumOfDifferences();
  only_blocks.task().clear_stage();
  EXPECT_THAT(Ask(only_blocks).status(), IsOk());
  EXPECT_THAT(Ask(WithoutBlocks(SumOfDifferences())).numbers(),
              ElementsAre(54));
  internal::PoolMessage message;
  message.mutable_free()->add_prefixes("b");
  Send(message);
  ASSERT_TRUE(message.ParseFromString(link_.Receive().value().message.pool()));
  EXPECT_EQ(message.reply().id(), 0U);
  EXPECT_GT(message.reply().memory_bytes(), 0U);
  EXPECT_THAT(Ask(WithoutBlocks(SumOfDifferences())).reply.missing_blocks(),
              ElementsAre("b"));
}

TEST_F(PoolLinkTest, AnOutputMayBeALeafOrComeTwice) {
  Call call = SumOfDifferences();
  call.stage().clear_outputs();
  for (int id : {2, 2}) call.AddOutput(id, v1::PLACEMENT_SHARDED);
  const Answer answer = Ask(call);
  EXPECT_THAT(answer.numbers(0), ElementsAre(1, 2, 3));
  EXPECT_THAT(answer.numbers(1), ElementsAre(1, 2, 3));
}

TEST_F(PoolLinkTest, AKeptBlockIsALeafOfALaterTask) {
  Call keep = SumOfDifferences();
  keep.stage().clear_outputs();
  keep.AddOutput(3, v1::PLACEMENT_SHARDED);
  keep.task().mutable_keep()->set_block("kept");
  EXPECT_EQ(Ask(keep).reply.outputs(0).rows(), 3);
  Call later = WithoutBlocks(SumOfDifferences());
  later.task().mutable_leaves(0)->set_block("kept");
  EXPECT_THAT(Ask(later).numbers(), ElementsAre(48));
}

TEST_F(PoolLinkTest, ATaskLargerThanTheBudgetRuns) {
  Call call = SumOfDifferences();
  call.task().set_rows(200'000);
  call.values = {Tensor::Vector<double>(std::vector<double>(200'000, 3)),
                 Tensor::Vector<double>(std::vector<double>(200'000, 1))};
  const Answer answer = Ask(call);
  EXPECT_THAT(answer.numbers(), ElementsAre(400'000));
  EXPECT_LE(answer.reply.memory_bytes(), means_.memory_bytes);
}

TEST_F(PoolLinkTest, ACancellationMayOvertakeItsRequest) {
  internal::PoolMessage message;
  message.mutable_cancel()->add_requests(last_id_ + 1);
  Send(message);
  const Answer answer = Ask(SumOfDifferences());
  EXPECT_THAT(answer.status(), StatusIs(StatusCode::kCancelled));
  EXPECT_EQ(answer.reply.memory_bytes(), 0);
}

TEST_F(PoolLinkTest, EndsTheLinkOnASitesMessage) {
  Envelope envelope;
  envelope.message.mutable_run_stage();
  ASSERT_THAT(link_.Send(envelope, absl::InfiniteFuture()), IsOk());
  EXPECT_THAT(link_.Receive(), StatusIs(StatusCode::kUnavailable));
}

TEST_F(PoolLinkTest, RefusesMalformedTasksAndGoesOn) {
  auto leaf = [](Call& c) { return c.task().mutable_leaves(0); };
  auto step = [](Call& c, int i) { return c.stage().mutable_instructions(i); };
  auto read_table = [&](Call& c) {
    leaf(c)->mutable_columns()->set_form("vector");
    leaf(c)->mutable_columns()->add_columns("x");
  };
  auto swap_in = [&](Call& c, Tensor tensor) {
    c.task().set_attached(0, absl::StrCat("other ", last_id_));
    leaf(c)->set_block(c.task().attached(0));
    c.values[0] = std::move(tensor);
  };
  const std::vector<std::pair<std::string, std::function<void(Call&)>>> cases =
      {
          {"private", [](Call& c) { c.request.set_analyst("bob"); }},
          {"timeout", [](Call& c) { c.request.set_deadline_ms(-1); }},
          {"-1 rows", [](Call& c) { c.task().set_rows(-1); }},
          {"more rows", [](Call& c) { c.task().set_rows(0); }},
          {"more rows", [](Call& c) { c.task().set_rows(2); }},
          {"fewer rows", [](Call& c) { c.task().set_rows(4); }},
          {"fewer values", [](Call& c) { c.values.pop_back(); }},
          {"0 value(s)", [](Call& c) { c.values.emplace_back(Tensor()); }},
          {"1 value(s)", [](Call& c) { c.task().add_inputs(); }},
          {"0 input(s)",
           [](Call& c) { c.task().add_inputs()->set_block("a"); }},
          {"must be tensors", [](Call& c) { c.values[0] = Table(); }},
          {"2 leaves", [](Call& c) { c.task().add_leaves(); }},
          {"no outputs", [](Call& c) { c.stage().clear_outputs(); }},
          {"same rows", [](Call& c) { c.task().mutable_keep(); }},
          {"uint8", [](Call& c) { c.task().add_models()->set_block("a"); }},
          {"no source", [&](Call& c) { leaf(c)->Clear(); }},
          {"out of range", [&](Call& c) { leaf(c)->set_first_row_number(-1); }},
          {"stage says", [&](Call& c) { leaf(c)->set_first_row_number(0); }},
          {"scalar", [&](Call& c) { swap_in(c, Tensor::Scalar(1.0)); }},
          {"stage says",
           [&](Call& c) { swap_in(c, Tensor::Of<double>({3, 1}, {1, 2, 3})); }},
          {"rows in front", [&](Call& c) { step(c, 0)->clear_output_types(); }},
          {"be SPARK", [&](Call& c) { step(c, 2)->set_type(v1::FEDERATED); }},
          {"before it is defined",
           [&](Call& c) { step(c, 2)->set_inputs(0, 9); }},
          {"no datasets", [](Call& c) { c.Add("read", {}); }},
          {"not a primitive", [](Call& c) { c.Add("pool.gather", {1}); }},
          {"task lacks", read_table},
          {"no source",
           [&](Call& c) {
             read_table(c);
             c.task().add_tables();
           }},
          {"do not make",
           [&](Call& c) {
             read_table(c);
             c.task().add_tables()->set_block("b");
           }},
      };
  for (const auto& [words, spoil] : cases) {
    Call call = SumOfDifferences();
    spoil(call);
    const Answer answer = Ask(call);
    EXPECT_THAT(answer.reply.error().message(), HasSubstr(words));
    EXPECT_TRUE(answer.values.empty()) << words;
  }
  EXPECT_THAT(Ask(SumOfDifferences()).numbers(), ElementsAre(54));
}

}  // namespace
}  // namespace insitu

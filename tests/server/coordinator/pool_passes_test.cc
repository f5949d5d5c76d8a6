#include <functional>
#include <memory>

#include "server/coordinator/pool/lineage.h"
#include "server/coordinator/pool/ordered_replies.h"
#include "tests/server/coordinator/pool_fixture.h"

namespace insitu {
namespace {

using ::testing::AllOf;
using ::testing::IsEmpty;

TEST_F(PoolTest, MergesInOrderHoweverRepliesArrive) {
  FakePoolWorker& a = Join("a", Hold);
  FakePoolWorker& b = Join("b", Hold);
  auto rows = Start(PassOver(4));
  b.Release(2);
  a.Release(2);
  EXPECT_EQ(rows.get().value(), Counting(4, 1));
}

TEST(OrderedRepliesTest, HoldsLaterTasksBackWhileMuchIsWaiting) {
  const MemberReply large = {.tensors = {Tensor::Scalar(0.0).BroadcastTo(
                                 {OrderedReplies::kMaxWaitingBytes / 8})}};
  OrderedReplies replies;
  const auto ignore = [](size_t, const MemberReply&) {
    return absl::OkStatus();
  };
  replies.Add(2, large);
  EXPECT_EQ(replies.StartLimit(4), OrderedReplies::kNoLimit);
  replies.Add(3, large);
  replies.Add(0, {});
  ASSERT_THAT(replies.ConsumeReady(ignore), IsOk());
  EXPECT_EQ(replies.StartLimit(4), 5U);
  replies.Add(1, {});
  ASSERT_THAT(replies.ConsumeReady(ignore), IsOk());
  EXPECT_EQ(replies.StartLimit(4), OrderedReplies::kNoLimit);
}

TEST_F(PoolTest, RefusesAHelloThatIsNotValid) {
  const auto refusal = [&](uint32_t version, const std::string& name,
                           uint32_t threads) {
    internal::PoolMessage message;
    message.mutable_hello()->set_protocol_version(version);
    message.mutable_hello()->set_name(name);
    message.mutable_hello()->set_threads(threads);
    v1::LinkMessage first;
    first.set_pool(message.SerializeAsString());
    Pipe pipe;
    pipe.Cut();
    return members_.Serve(first, pipe.end(0), [] {}, std::identity());
  };
  constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;
  EXPECT_THAT(refusal(kProtocolVersion, "a", 1), IsOk());
  EXPECT_THAT(refusal(99, "a", 1), StatusIs(kInvalid, HasSubstr("version 99")));
  EXPECT_THAT(refusal(kProtocolVersion, "a\n", 1),
              StatusIs(kInvalid, HasSubstr("name")));
  EXPECT_THAT(refusal(kProtocolVersion, "a", 0),
              StatusIs(kInvalid, HasSubstr("threads")));
}

TEST_F(PoolTest, SharesByThreadsAndSendsEachPartitionOnce) {
  internal::PoolHello hello;
  hello.set_threads(3);
  Join("a");
  Join("b", nullptr, hello);
  const PoolPass pass = PassOver(12);
  ASSERT_EQ(Compute(pass).value(), Counting(12, 1));
  EXPECT_EQ(Reported(&Report::partitions), (Counts{{"a", 3}, {"b", 9}}));
  EXPECT_EQ(Reported(&Report::partition_bytes_sent),
            (Counts{{"a", 3 * kPartitionBytes}, {"b", 9 * kPartitionBytes}}));
  ASSERT_EQ(Compute(pass).value(), Counting(12, 1));
  EXPECT_THAT(Reported(&Report::partition_bytes_sent), IsEmpty());
}

TEST_F(PoolTest, ANewWorkerGetsItsShareAndThenNothingMoves) {
  Join("a");
  Join("b");
  const PoolPass pass = PassOver(12);
  ASSERT_THAT(Compute(pass), IsOk());
  Join("c");
  ASSERT_EQ(Compute(pass).value(), Counting(12, 1));
  EXPECT_GT(Reported(&Report::partitions)["c"], 0U);
  EXPECT_EQ(Reported(&Report::partition_bytes_sent).size(), 1U);
  // The others may be quicker, and take back what they also hold.
  uint64_t moved = Reported(&Report::partition_bytes_sent)["c"];
  for (int i = 0; i < 20; ++i) {
    ASSERT_EQ(Compute(pass).value(), Counting(12, 1));
    for (const Report& worker : report_.pool()) {
      moved += worker.partition_bytes_sent();
    }
  }
  EXPECT_LE(moved, 4U * kPartitionBytes);
}

TEST_F(PoolTest, AnotherArrayAtTheSameAddressIsSentAgain) {
  Join("a");
  Rows memory(2 * kPartitionRows);
  for (int64_t first : {0, 10}) {
    std::iota(memory.begin(), memory.end(), first);
    const std::shared_ptr<void> storage(memory.data(), [](void*) {});
    const Tensor array =
        Tensor::Adopt(DType::kInt64, {std::ssize(memory)}, storage);
    EXPECT_EQ(Compute(PassOf({array}, Rows(2, kPartitionRows))).value(),
              Counting(2, first + 1));
  }
}

TEST_F(PoolTest, ViewsOfOneArrayAreToldApart) {
  Join("a");
  const Tensor array = Tensor::Vector<int64_t>({0, 1, 2, 3});
  EXPECT_EQ(Compute(PassOf({array.Sliced(0, 0, 2)}, {2})).value(),
            (Rows{1, 2}));
  EXPECT_EQ(Compute(PassOf({array.Sliced(0, 2, 2)}, {2})).value(),
            (Rows{3, 4}));
  EXPECT_EQ(Compute(PassOf({array.Sliced(0, 0, 2, 2)}, {2})).value(),
            (Rows{1, 3}));
}

TEST_F(PoolTest, ALargeOperandTravelsOncePerWorker) {
  const auto expect_no_miss = [](const Request&, Reply& reply) {
    EXPECT_THAT(reply.missing_blocks(), IsEmpty());
    return Action::kAnswer;
  };
  Join("a", expect_no_miss);
  Join("b", expect_no_miss);
  PoolPass pass = PassOver(8);
  // In chunks, which a task could overtake.
  constexpr int64_t kBytes = 3 * kChunkBytes;
  const Tensor operand = Tensor::Zeros(DType::kUint8, {kBytes}).value();
  pass.inputs = {operand, Tensor::Scalar(1.0), operand};
  ASSERT_EQ(Compute(pass).value(), Counting(8, 1));
  EXPECT_EQ(Reported(&Report::broadcast_bytes_sent),
            (Counts{{"a", kBytes}, {"b", kBytes}}));
  ASSERT_THAT(Compute(pass), IsOk());
  EXPECT_THAT(Reported(&Report::broadcast_bytes_sent), IsEmpty());
}

TEST_F(PoolTest, WhatAWorkerDropsIsSentOrComputedAgain) {
  FakePoolWorker& a = Join("a");
  PoolPass pass = PassOver(Persist(PassOver(3)));
  pass.inputs = {Tensor::Zeros(DType::kUint8, {5000}).value()};
  ASSERT_THAT(Compute(pass), IsOk());
  a.DropBlocks();
  EXPECT_EQ(Compute(pass).value(), Counting(3, 2));
  EXPECT_EQ(Reported(&Report::recomputed), (Counts{{"a", 3}}));
}

TEST_F(PoolTest, AWorkerThatAlwaysLacksABlockFailsTheJob) {
  Join("a", [](const Request& request, Reply& reply) {
    reply.add_missing_blocks(request.task().leaves(0).block());
    return Action::kAnswer;
  });
  EXPECT_THAT(Compute(PassOver(1)),
              StatusIs(StatusCode::kResourceExhausted,
                       HasSubstr("job.py:7: a: it keeps dropping")));
}

TEST_F(PoolTest, FreesWhatOnlyALineageNeedsAndThenAll) {
  FakePoolWorker& a = Join("a");
  PoolDataRef data = Persist(PassOver(2));
  for (int i = 0; i < 3; ++i) data = Persist(PassOver(data));
  a.WaitForBlocks(4);  // Of the array and of the last value.
  EXPECT_EQ(Compute(PassOver(data)).value(), Counting(2, 5));
  EXPECT_THAT(Reported(&Report::recomputed), IsEmpty());
  data = nullptr;
  a.WaitForBlocks(0);
}

TEST_F(PoolTest, ALongLineageIsComputedAgainOnAnotherWorker) {
  constexpr uint64_t kDepth = 2000;
  FakePoolWorker& a = Join("a");
  PoolDataRef data = Persist(PassOver(1));
  for (uint64_t i = 1; i < kDepth; ++i) data = Persist(PassOver(data));
  a.Die();
  Join("b");
  EXPECT_EQ(Compute(PassOver(data)).value(), Counting(1, kDepth + 1));
  EXPECT_EQ(Reported(&Report::recomputed), (Counts{{"b", kDepth}}));
}

TEST_F(PoolTest, LineagesShareABudgetThatDroppingGivesBack) {
  Join("a");
  const auto pool = NewWorkerPool(members_, /*max_lineage_bytes=*/20'000);
  auto persist = [&](PoolPass pass) {
    PoolDataInfo described;
    described.row = {DType::kInt64, {}};
    return pool->Persist(std::move(pass), described, context_, report_);
  };
  absl::StatusOr<PoolDataRef> data = persist(PassOver(1));
  int depth = 0;
  for (; data.ok() && depth < 100; ++depth) data = persist(PassOver(*data));
  EXPECT_GT(depth, 5);
  EXPECT_THAT(data.status(), StatusIs(StatusCode::kResourceExhausted,
                                      HasSubstr("job.py:7: the steps behind")));
  EXPECT_THAT(persist(PassOver(1)).status(), IsOk());
}

TEST(DataOriginTest, DestroysALongLineageToItsEnd) {
  auto last = std::make_shared<DataOrigin>("0/");
  const std::weak_ptr<DataOrigin> first = last;
  for (int i = 0; i < 100'000; ++i) {
    auto recipe = std::make_unique<PassRecipe>();
    recipe->leaves.push_back({.data = last});
    last = std::make_shared<DataOrigin>("0/");
    last->lineage = std::move(recipe);
  }
  last = nullptr;
  EXPECT_TRUE(first.expired());
}

TEST_F(PoolTest, APartitionThatComesBackWithOtherRowsIsAnError) {
  PoolPass filter = PassOver(1);
  for (const char* row_set : {"rows:0", "rows:1"}) {
    v1::Instruction& instruction = *filter.stage.add_instructions();
    instruction.add_outputs(0);
    auto& type = *instruction.add_output_types()->mutable_tensor_type();
    type.mutable_shape()->add_dim()->set_dim_param(row_set);
  }
  FakePoolWorker& a = Join("a");
  const PoolDataRef data = Persist(filter);
  a.Die();
  Join("b", [](const Request&, Reply& reply) {
    reply.mutable_outputs(0)->set_rows(1);
    return Action::kAnswer;
  });
  EXPECT_THAT(Compute(PassOver(data)),
              StatusIs(StatusCode::kFailedPrecondition,
                       HasSubstr("had 2 rows, but has 1")));
}

TEST_F(PoolTest, AnIdleWorkerTakesOverFromOneThatHangs) {
  FakePoolWorker& a = Join("a", Hold);
  Join("b");
  auto rows = Start(PassOver(8));
  a.WaitForHeld(2);
  clock_.runs = true;
  EXPECT_EQ(rows.get().value(), Counting(8, 1));
  EXPECT_EQ(Reported(&Report::partitions), (Counts{{"b", 8}}));
  EXPECT_GT(Reported(&Report::stolen)["b"], 0U);
  a.WaitForCancellations(2);
  // The late answers belong to no job.
  a.Release(2);
  a.Die();
  EXPECT_EQ(Compute(PassOver(3)).value(), Counting(3, 1));
}

TEST_F(PoolTest, AJobWaitsForAWorkerToJoin) {
  FakePoolWorker& a = Join("a", Hold);
  auto rows = Start(PassOver(5));
  a.WaitForHeld(2);
  a.Die();
  EXPECT_FALSE(pool_->HasWorkers());
  Join("b");
  EXPECT_EQ(rows.get().value(), Counting(5, 1));
}

TEST_F(PoolTest, WithoutWorkersAJobFails) {
  clock_.runs = true;
  EXPECT_THAT(Compute(PassOver(1)),
              StatusIs(StatusCode::kUnavailable,
                       HasSubstr("job.py:7: the pool has no workers")));
}

TEST_F(PoolTest, ADrainingWorkerFinishesItsTasksAndGetsNoMore) {
  FakePoolWorker& a = Join("a", Hold);
  Join("b");
  auto rows = Start(PassOver(10));
  a.WaitForHeld(2);
  a.Drain();
  a.Release(2);
  a.WaitUntilGone();
  EXPECT_EQ(rows.get().value(), Counting(10, 1));
  EXPECT_EQ(Reported(&Report::partitions), (Counts{{"a", 2}, {"b", 8}}));
}

TEST_F(PoolTest, ATaskThatKillsThreeWorkersFailsByName) {
  for (const char* name : {"a", "b", "c", "d"}) {
    Join(name, [](const Request& request, Reply&) {
      return request.task().rows() == 3 ? Action::kDie : Action::kAnswer;
    });
  }
  PoolPass pass = PassOver(10);
  pass.partition_rows = {2, 2, 2, 2, 2, 3, 1, 2, 2, 2};
  EXPECT_THAT(
      Compute(pass),
      StatusIs(StatusCode::kFailedPrecondition,
               testing::ContainsRegex("job.py:7: partition 5 was running on "
                                      ".* \\(b, [acd], [acd]\\)")));
  EXPECT_EQ(Compute(PassOver(3)).value(), Counting(3, 1));
  EXPECT_EQ(report_.pool_size(), 1);
}

TEST_F(PoolTest, ATaskIsNotBlamedForItsNeighbour) {
  // Partition 0 waits at each worker that partition 1 could then kill.
  const auto script = [](const Request& request, Reply&) {
    return request.task().rows() == 3 ? Action::kDie : Action::kHold;
  };
  PoolPass pass = PassOver(2);
  pass.partition_rows = {1, 3};
  FakePoolWorker& a = Join("a", script);
  auto rows = Start(pass);
  a.WaitUntilGone();
  FakePoolWorker& b = Join("b", script);
  b.Release(1);
  b.WaitUntilGone();
  Join("c", script);
  EXPECT_THAT(rows.get(), StatusIs(StatusCode::kFailedPrecondition,
                                   AllOf(HasSubstr("partition 1 "),
                                         HasSubstr("(a, b, c)"))));
  EXPECT_EQ(Reported(&Report::partitions), (Counts{{"b", 1}}));
}

TEST_F(PoolTest, CancellingAJobCancelsItsTasks) {
  FakePoolWorker& a = Join("a", Hold);
  auto rows = Start(PassOver(9));
  a.WaitForHeld(2);
  stop_.Cancel();
  EXPECT_THAT(rows.get(), StatusIs(StatusCode::kCancelled));
  a.WaitForCancellations(2);
}

TEST_F(PoolTest, ARevokedAnalystsJobStops) {
  Join("a");
  context_.check_analyst = [] { return absl::UnauthenticatedError("revoked"); };
  EXPECT_THAT(Compute(PassOver(1)), StatusIs(StatusCode::kUnauthenticated));
  EXPECT_THAT(report_.pool(), IsEmpty());
}

TEST_F(PoolTest, AWorkersErrorHasTheUsersLineAndItsName) {
  Join("a", [](const Request&, Reply& reply) {
    reply.mutable_error()->set_code(static_cast<int>(StatusCode::kAborted));
    reply.mutable_error()->set_message("no good");
    reply.set_instruction(0);
    return Action::kAnswer;
  });
  EXPECT_THAT(Compute(PassOver(1)), StatusIs(StatusCode::kFailedPrecondition,
                                             "job.py:3: a: no good"));
}

TEST_F(PoolTest, AnAnswerThatDoesNotFitIsRefused) {
  const std::function<void(Reply&)> faults[] = {
      [](Reply& reply) { reply.clear_outputs(); },
      [](Reply& reply) { reply.mutable_outputs(0)->set_rows(1); },
      [](Reply& reply) { reply.mutable_outputs(0)->set_rows(3); },
      [](Reply& reply) { reply.mutable_outputs(0)->set_tensor_count(0); },
      [](Reply& reply) { reply.mutable_outputs(0)->set_tensor_count(2); },
      [](Reply& reply) { reply.add_missing_blocks("another's"); }};
  for (const auto& fault : faults) {
    FakePoolWorker& a = Join("a", [&](const Request&, Reply& reply) {
      fault(reply);
      return Action::kAnswer;
    });
    EXPECT_THAT(Compute(PassOver(1)),
                StatusIs(StatusCode::kInternal, HasSubstr("job.py:7: a: ")));
    a.Die();
  }
}

TEST_F(PoolTest, AWorkerThatAnswersNoRequestIsDropped) {
  FakePoolWorker& a = Join("a", [](const Request&, Reply& reply) {
    reply.set_id(999);
    return Action::kAnswer;
  });
  Join("b");
  EXPECT_EQ(Compute(PassOver(4)).value(), Counting(4, 1));
  a.WaitUntilGone();
}

}  // namespace
}  // namespace insitu

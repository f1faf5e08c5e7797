// Lists of plans: their results, their use of memory, and what they refuse.
#include <random>
#include <thread>

#include "support/assertions.hpp"

namespace lamina::test {
namespace {

using Numbers = std::vector<double>;

class PlanLists : public OnEachDevice {
 protected:
  static Operation add(const Tensor& a, const Tensor& b, const Tensor& y) {
    return elementwise({LAMINA_ADD}, {a, b}, y);
  }
  // y = x * 2^links, through a temporary for each link.
  PlanList chain(int links, int64_t length) const {
    PlanListBuilder own(device);
    Tensor x = own.argument({length});
    const Tensor y = own.argument({length});
    for (int link = 1; link <= links; ++link) {
      const Tensor doubled = link < links ? own.temporary({length}) : y;
      own.add(copy(x, doubled), {2, 0});
      x = doubled;
    }
    return own.build();
  }

  PlanListBuilder steps{device};
  Tensor input = tensor({{4}, {1, -2, 3, -4}});
  Tensor output = tensor({{4}, {9, 9, 9, 9}});
};

// From the second call on the same addresses, CUDA runs a graph.
TEST_P(PlanLists, ReadsArgumentsAndItsOwnTensorsAtEveryCall) {
  const Tensor x = steps.argument({4}), hidden = steps.temporary({4});
  steps.add(relu_forward(x, hidden));
  steps.add(add(hidden, input, hidden));
  steps.add(copy(hidden, output), {2, 1});
  const PlanList list = steps.build();
  const Tensor ones = tensor({{4}, {1, 1, 1, 1}});
  Numbers expected(4, 9);
  for (int call = 0; call < 6; ++call) {
    const auto value = static_cast<float>(call);
    stream.upload(input, std::vector(4, value));
    stream.run(list, {call % 2 == 0 ? ones : input});
    for (double& sum : expected) sum += 2 * ((call % 2 == 0 ? 1 : value) + value);
    EXPECT_EQ(values_of(output), expected) << call;
  }
}

TEST_P(PlanLists, KeepsItsTensorsAndPlansAlive) {
  const PlanList list = [&] {
    PlanListBuilder own(device);
    const Tensor hidden = own.temporary({4});
    own.add(copy(tensor({{4}, {1, 2, 3, 4}}), hidden));
    own.add(copy(hidden, output));
    return own.build();
  }();
  lamina_plan_cache_clear();
  const Tensor likely_in_its_place = poisoned({4});
  stream.run(list);
  EXPECT_EQ(values_of(output), (Numbers{1, 2, 3, 4}));
}

TEST_P(PlanLists, ATemporaryMayBeWrittenAndReadThroughViews) {
  const Tensor joined = steps.temporary({8});
  steps.add(copy(input, joined.narrow(0, 4, 4)));
  steps.add(copy(input, joined.narrow(0, 0, 4)), {10, 0});
  steps.add(copy(joined.narrow(0, 2, 4), output));
  stream.run(steps.build());
  EXPECT_EQ(values_of(output), (Numbers{30, -40, 1, -2}));
}

TEST_P(PlanLists, ReusesMemory) {
  constexpr int64_t large = 1 << 26;
  const int64_t alive = device.name() == "cpu" ? 1 : 2;  // there a link overwrites its source
  EXPECT_EQ(chain(40, large).workspace_bytes(), alive * large * 4);
  // Under CUDA, 128 small temporaries may rest.
  const int64_t resting = device.name().starts_with("cuda") ? 128 : 0;
  EXPECT_EQ(chain(400, 4).workspace_bytes(), (alive + resting) * 256);
  stream.run(chain(20, 4), {input, output});
  EXPECT_EQ(values_of(output), (Numbers{0x1p20, -0x2p20, 0x3p20, -0x4p20}));
}

TEST_P(PlanLists, AResultOverwritesNoTemporaryThatIsStillRead) {
  const Tensor first = steps.temporary({4}), second = steps.temporary({4});
  const Tensor third = steps.temporary({4}), fourth = steps.temporary({4});
  steps.add(copy(input, first));
  steps.add(copy(first, second), {10, 0});
  steps.add(add(first, second, third));
  steps.add(add(third, third.narrow(0, 0, 1), fourth));
  steps.add(copy(fourth, output));
  stream.run(steps.build());
  EXPECT_EQ(values_of(output), (Numbers{22, -11, 44, -33}));
}

// Reads after writes, writes after reads, temporaries of many lifetimes, and sums with a workspace.
TEST_P(PlanLists, ARandomProgramGivesTheBitsOfItsStepsRunOneByOne) {
  constexpr int64_t length = 1 << 16;
  std::mt19937 random(1);
  std::vector<std::array<Tensor, 2>> values;  // in the list, and in memory
  const auto in_memory = [&] {
    Tensor made = Tensor::empty(device, {length});
    stream.run(fill(static_cast<double>(values.size()) + 0.3, made));
    return made;
  };
  while (values.size() < 3) values.push_back({in_memory(), in_memory()});
  std::vector<std::pair<Operation, Scaling>> one_by_one;
  for (int step = 0; step < 60; ++step) {
    const auto pick = [&] {
      return values[random() % 3 == 0 ? random() % 3 : random() % values.size()];
    };
    const std::array<Tensor, 2> a = pick(), b = pick();
    const bool fresh = random() % 2 == 0;
    if (fresh) values.push_back({steps.temporary({length}), in_memory()});
    const std::array<Tensor, 2> y = fresh ? values.back() : pick();
    const bool sums =
        !fresh && random() % 2 == 0 && y[1].view().address.base != a[1].view().address.base;
    const Scaling scaling{sums ? 1.0 / length : 0.4, fresh ? 0 : 0.3};
    const auto operation = [&](int side) {
      return sums ? sum(a.at(side), y.at(side).narrow(0, 0, 1))
                  : add(a.at(side), b.at(side), y.at(side));
    };
    steps.add(operation(0), scaling);
    one_by_one.emplace_back(operation(1), scaling);
  }
  const PlanList list = steps.build();
  for (int call = 0; call < 3; ++call) {
    stream.run(list);
    for (const auto& [operation, scaling] : one_by_one) stream.run(operation, scaling);
    for (int i = 0; i < 3; ++i)
      ASSERT_TRUE(stream.download<float>(values[i][0]) == stream.download<float>(values[i][1]))
          << call;
  }
}

TEST_P(PlanLists, OrdersArgumentsThatTurnOutToBeOne) {
  const Tensor first = steps.argument({4}), second = steps.argument({4});
  steps.add(copy(input, first));
  steps.add(copy(input, second), {2, 1});
  const PlanList list = steps.build();
  for (int call = 0; call < 3; ++call) {
    stream.run(list, {output, output});
    EXPECT_EQ(values_of(output), (Numbers{3, -6, 9, -12}));
  }
}

TEST_P(PlanLists, ThreadsShareOne) {
  const PlanList list = chain(3, 4);
  std::vector<std::jthread> threads;
  for (const float value : {1.0F, 2.0F, 3.0F, 4.0F}) {
    threads.emplace_back([&, value] {
      Stream own(device);
      const Tensor x = Tensor::empty(device, {4});
      own.upload(x, std::vector(4, value));
      for (int call = 0; call < 5; ++call) own.run(list, {x, x});
      EXPECT_EQ(own.download<float>(x), std::vector(4, value * (1 << 15)));
    });
  }
}

TEST_P(PlanLists, TakesAWorkspaceThatFitsAndStandsApart) {
  const PlanList list = chain(3, 4);
  const Tensor room = Tensor::empty(device, {list.workspace_bytes() / 4 + 4});
  const auto refuses = [&](const Tensor& y, const Tensor& workspace, const std::string& name) {
    return refused([&] { stream.run(list, {input, y}, workspace); }, name);
  };
  EXPECT_TRUE(refuses(output, room.narrow(0, 0, 8), "workspace"));
  EXPECT_TRUE(refuses(output, room.narrow(0, 1, room.count() - 1), "workspace"));
  EXPECT_TRUE(refuses(room.narrow(0, 8, 4), room, "steps[2].workspace"));
  stream.run(list, {input, output}, room);
  EXPECT_EQ(values_of(output), (Numbers{8, -16, 24, -32}));
}

TEST_P(PlanLists, ChecksWhatHasMovedSinceTheLastCall) {
  const PlanList list = chain(3, 4);
  const Tensor room = Tensor::empty(device, {list.workspace_bytes() / 4 + 4});
  const Tensor other_room = Tensor::empty(device, {room.count()}), inside = room.narrow(0, 8, 4);
  stream.run(list, {input, output}, room);
  EXPECT_TRUE(refused([&] { stream.run(list, {input, inside}, room); }, "steps[2].workspace"));
  stream.run(list, {input, inside}, other_room);
  EXPECT_TRUE(refused([&] { stream.run(list, {input, inside}, room); }, "steps[2].workspace"));
  stream.run(list, {inside, output}, other_room);
  EXPECT_EQ(values_of(output), (Numbers{64, -128, 192, -256}));
}

TEST_P(PlanLists, ALateStepsBadAddressStopsTheEarlyOnesToo) {
  const Tensor x = steps.argument({8}), y = steps.argument({8});
  steps.add(copy(input, output));
  steps.add(copy(x, y));
  const PlanList list = steps.build();
  const Tensor memory = poisoned({12});
  for (int call = 0; call < 3; ++call) {
    EXPECT_TRUE(refused(
        [&] {
          stream.run(list, {memory.narrow(0, 0, 8), memory.narrow(0, 4, 8)});
        },
        "steps[1].y"));
    EXPECT_TRUE(refused([&] { stream.run(list, {x, memory.narrow(0, 0, 8)}); }, "steps[1].a"));
  }
  EXPECT_EQ(values_of(output), Numbers(4, 9));
}

TEST_P(PlanLists, RefusesArgumentsUnlikeThoseDeclared) {
  const PlanList list = chain(2, 4);
  EXPECT_TRUE(refused([&] { stream.run(list, {input}); }, "arguments"));
  lamina_tensor spaced = input.view();
  spaced.strides[0] = 2;
  for (const Tensor& unlike :
       {poisoned({3}), poisoned({4, 1}), poisoned({4}, LAMINA_FLOAT16), Tensor(spaced)})
    EXPECT_TRUE(refused([&] { stream.run(list, {input, unlike}); }, "arguments[1]"));
}

TEST_P(PlanLists, RefusesATemporaryThatIsReadFirstOrIsAnotherBuilders) {
  const auto refuses = [&](const Operation& operation, Scaling scaling, const std::string& name) {
    PlanListBuilder own = steps;
    own.add(operation, scaling);
    return refused([&] { own.build(); }, name);
  };
  const Tensor unwritten = steps.temporary({4});
  EXPECT_TRUE(refuses(copy(unwritten, output), {}, "steps[0].a"));
  EXPECT_TRUE(refuses(copy(unwritten, unwritten), {}, "steps[0].a"));
  EXPECT_TRUE(refuses(copy(input, unwritten), {1, 1}, "steps[0].y"));
  EXPECT_TRUE(refuses(copy(input, PlanListBuilder(device).temporary({4})), {}, "operation"));
  EXPECT_TRUE(refused([&] { stream.run(copy(input, unwritten)); }, "y"));
}

TEST_P(PlanLists, TheCInterfaceNamesWhatIsWrong) {
  const Plan plan(device, copy(input, output));
  const Plan of_integers(device, fill(1, Tensor::wrap(nullptr, {4}, LAMINA_INT32)));
  const std::array<lamina_place, 4> places = {{{0, 0}, {-7, 0}, {}, {1, 0}}};
  const std::array<lamina_place, 4> negative = {{{-1, 0}, {}, {}, {1, 0}}};
  const std::array<lamina_place, 4> far = {{{0, 0}, {}, {}, {5, INT64_MAX}}};
  const lamina_step sound{plan.handle(), places.data(), 4, 1, 0};
  lamina_plan_list* list = nullptr;
  const auto create = [&](const lamina_step& second) {
    return lamina_plan_list_create(std::array{sound, second}.data(), 2, 2, &list);
  };
  EXPECT_TRUE(refused(create({nullptr, places.data(), 4, 1, 0}), "steps[1].plan"));
  EXPECT_TRUE(refused(create({plan.handle(), nullptr, 4, 1, 0}), "steps[1].operands"));
  EXPECT_TRUE(refused(create({plan.handle(), places.data(), 3, 1, 0}), "steps[1].operand_count"));
  EXPECT_TRUE(refused(create({plan.handle(), negative.data(), 4, 1, 0}), "steps[1].a"));
  EXPECT_TRUE(refused(create({plan.handle(), far.data(), 4, 1, 0}), "steps[1].y"));
  EXPECT_TRUE(
      refused(create({of_integers.handle(), places.data(), 4, 2, 0}), "steps[1].alpha, beta"));
  EXPECT_TRUE(refused(lamina_plan_list_create(nullptr, 1, 2, &list), "steps"));
  EXPECT_TRUE(refused(lamina_plan_list_create(&sound, 0, 2, &list), "step_count"));
  EXPECT_TRUE(refused(lamina_plan_list_create(&sound, 1, SIZE_MAX, &list), "operand_count"));
  EXPECT_TRUE(refused(lamina_plan_list_create(&sound, 1, 2, nullptr), "list"));
  const Device cpu("cpu");
  if (device.name() != "cpu") {
    const Plan elsewhere(cpu, copy(Tensor::wrap(nullptr, {4}), Tensor::wrap(nullptr, {4})));
    EXPECT_TRUE(refused(create({elsewhere.handle(), places.data(), 4, 1, 0}), "steps[1].plan"));
  }
  ASSERT_EQ(list, nullptr);

  ASSERT_EQ(create(sound), LAMINA_OK);
  const std::array operands = {input.view().address, output.view().address};
  const auto execute = lamina_plan_list_execute;
  EXPECT_TRUE(refused(execute(nullptr, stream.handle(), operands.data(), 2, nullptr), "list"));
  EXPECT_TRUE(refused(execute(list, nullptr, operands.data(), 2, nullptr), "stream"));
  EXPECT_TRUE(refused(execute(list, stream.handle(), nullptr, 2, nullptr), "operands"));
  EXPECT_TRUE(
      refused(execute(list, stream.handle(), operands.data(), 1, nullptr), "operand_count"));
  if (device.name() != "cpu") {
    EXPECT_TRUE(
        refused(execute(list, Stream(cpu).handle(), operands.data(), 2, nullptr), "stream"));
  }
  EXPECT_EQ(execute(list, stream.handle(), operands.data(), 2, nullptr), LAMINA_OK);
  lamina_plan_list_destroy(list);
  EXPECT_EQ(values_of(output), values_of(input));
}

RUN_ON_EACH_DEVICE(PlanLists);

}  // namespace
}  // namespace lamina::test

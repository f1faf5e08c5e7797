// The entry points for lists of plans, and the graphs that a list keeps for repeated calls.
#include <atomic>
#include <utility>

#include "api/plan_list/bound_steps.hpp"
#include "core/environment.hpp"
#include "core/lru_cache.hpp"
#include "core/parallel.hpp"
#include "core/parallel_region.hpp"

using namespace lamina;
using namespace lamina::api;

struct lamina_plan_list {
 public:
  explicit lamina_plan_list(Schedule made)
      : schedule(std::move(made)),
        workers_(workers_for(schedule)),
        makes_graphs_(has_graphs(*schedule.device) && schedule.steps.size() > 1 &&
                      schedule.steps.size() <= max_steps_in_a_graph),
        repeats_(std::min(max_graphs, max_steps_in_graphs / schedule.steps.size())) {}
  ~lamina_plan_list() { delete spare_.load(); }

  void queue(Stream& stream, const Call& call) const {
    // A graph of the caller's must get the kernels themselves.
    if (makes_graphs_ && !stream.is_capturing()) {
      const std::shared_ptr<Repeat> repeat = repeat_of(call);
      if (const Graph* graph = graph_for(call, *repeat)) return graph->launch(stream);
    }
    std::unique_ptr<BoundSteps> steps(spare_.exchange(nullptr));
    if (steps == nullptr) steps = std::make_unique<BoundSteps>(schedule);
    steps->bind(call);
    in_one_region(workers_, [&] { steps->queue(stream); });
    delete spare_.exchange(steps.release());
  }

  const Schedule schedule;

 private:
  // Finding the order of the steps takes time in the square of their number.
  static constexpr size_t max_steps_in_a_graph = 4096;
  static constexpr size_t max_graphs = 64;
  static constexpr size_t max_steps_in_graphs = 16384;

  // The calls on one set of addresses.
  struct Repeat {
    std::atomic<bool> seen = false;
    std::once_flag tried;
    std::unique_ptr<Graph> graph;
  };

  // A list on the CPU keeps its threads from step to step, unless it is too short to repay them.
  static int workers_for(const Schedule& schedule) {
    constexpr double seconds_to_wake = 5e-6;
    double seconds = 0;
    for (const Step& step : schedule.steps) seconds += step.plan->chosen.seconds;
    const bool on_host = schedule.device->accelerator() == nullptr;
    return on_host && seconds > seconds_to_wake ? num_threads() : 1;
  }

  std::shared_ptr<Repeat> repeat_of(const Call& call) const {
    std::string key(reinterpret_cast<const char*>(&call.workspace), sizeof call.workspace);
    for (const Address& address : call.addresses)
      key.append(reinterpret_cast<const char*>(&address), sizeof address);
    return repeats_.get(key, [] { return std::make_shared<Repeat>(); });
  }

  // Making a graph costs as much as many calls, so addresses that come only once get none.
  const Graph* graph_for(const Call& call, Repeat& repeat) const {
    if (!repeat.seen.exchange(true)) return nullptr;
    std::call_once(repeat.tried, [&] {
      try {
        BoundSteps steps(schedule);
        steps.bind(call);
        repeat.graph = schedule.device->accelerator()->make_graph(steps.tasks());
        log_line(concat("a list of ", schedule.steps.size(), " plans is now a graph"));
      } catch (const std::exception& error) {
        log_line(concat("a list of plans runs step by step: ", error.what()));
      }
    });
    return repeat.graph.get();
  }

  int workers_;
  bool makes_graphs_;
  // The last call's. Checking all steps afresh would take a tenth as long as a small network does.
  mutable std::atomic<BoundSteps*> spare_ = nullptr;
  mutable LruCache<Repeat> repeats_;  // destroyed before the plans, whose kernels the graphs use
};

lamina_status lamina_plan_list_create(const lamina_step* steps, size_t step_count,
                                      size_t operand_count, lamina_plan_list** list) {
  return guarded([&] {
    non_null(list, "list");
    if (step_count > 0) non_null(steps, "steps");
    *list = new lamina_plan_list(make_schedule({steps, step_count}, operand_count));
  });
}

void lamina_plan_list_destroy(lamina_plan_list* list) { delete list; }

int64_t lamina_plan_list_workspace_bytes(const lamina_plan_list* list) {
  return list != nullptr ? list->schedule.temporaries.bytes() : 0;
}

lamina_status lamina_plan_list_execute(const lamina_plan_list* list, lamina_stream* stream,
                                       const lamina_address* operands, size_t operand_count,
                                       const lamina_workspace* workspace) {
  return guarded([&] {
    const Schedule& schedule = non_null(list, "list").schedule;
    auto& queue = unwrap<Stream>(stream, "stream");
    require(&queue.device() == schedule.device, "stream: is on ", queue.device().name(),
            ", but the list is for ", schedule.device->name());
    require(std::cmp_equal(operand_count, schedule.operand_count),
            "operand_count: this list takes ", schedule.operand_count, " addresses, got ",
            operand_count);
    if (operand_count > 0) non_null(operands, "operands");
    Call call{{operands, operand_count}};

    const int64_t needed = schedule.temporaries.bytes();
    if (needed > 0 && workspace != nullptr) {
      schedule.steps.front().plan->signature.check_workspace(*workspace, needed);
      call.workspace = workspace->address;
    }
    queue.run([list](Stream& on, const Call& whole) { list->queue(on, whole); }, call,
              workspace == nullptr ? needed : 0);
  });
}

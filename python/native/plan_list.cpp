// Lists of plans. Python works out each operand's slot.
#include <nanobind/stl/tuple.h>

#include "bindings.hpp"

namespace lamina::python {
namespace {

// A slot, and an offset in bytes.
using Place = std::tuple<int64_t, int64_t>;
// The plan, the place of each of its operands, alpha and beta.
using Step = std::tuple<SharedPlan, std::vector<Place>, double, double>;

class BoundList {
 public:
  // Each call brings the addresses of the first slots. The next ones always hold those of `fixed`.
  BoundList(const std::vector<Step>& steps, size_t brought, const std::vector<Address>& fixed)
      : fixed_(fixed.size()) {
    std::ranges::transform(fixed, fixed_.begin(), to_c);
    std::vector<std::vector<lamina_place>> places(steps.size());
    std::vector<lamina_step> c_steps;
    for (const auto& [plan, given, alpha, beta] : steps) {
      std::vector<lamina_place>& own = places[c_steps.size()];
      for (const auto& [slot, offset] : given) own.push_back({slot, offset});
      c_steps.push_back({plan.handle.get(), own.data(), own.size(), alpha, beta});
    }
    lamina_plan_list* list = nullptr;
    check(lamina_plan_list_create(c_steps.data(), c_steps.size(), brought + fixed.size(), &list));
    handle_.reset(list, lamina_plan_list_destroy);
  }

  int64_t workspace_bytes() const { return lamina_plan_list_workspace_bytes(handle_.get()); }

  // Complete on return, as Stream.run is. Without a workspace, the stream lends one.
  void run(Stream& stream, const std::vector<Address>& brought,
           std::optional<Address> workspace) const {
    std::vector<lamina_address> addresses(brought.size() + fixed_.size());
    std::ranges::copy(fixed_, std::ranges::transform(brought, addresses.begin(), to_c).out);
    const lamina_workspace given{to_c(workspace.value_or(Address{})), workspace_bytes()};
    check(lamina_plan_list_execute(handle_.get(), stream.handle(), addresses.data(),
                                   addresses.size(), workspace ? &given : nullptr));
    stream.synchronize();
  }

 private:
  std::shared_ptr<lamina_plan_list> handle_;
  std::vector<lamina_address> fixed_;
};

}  // namespace

void bind_plan_list(nb::module_& module) {
  nb::class_<BoundList>(module, "PlanList")
      .def(nb::init<const std::vector<Step>&, size_t, const std::vector<Address>&>())
      .def_prop_ro("workspace_bytes", &BoundList::workspace_bytes)
      .def("run", &BoundList::run, nb::arg(), nb::arg(), nb::arg() = nb::none(), WithoutGil());
}

}  // namespace lamina::python

// The eager path for PyTorch tensors: one call finds the cached plan, has PyTorch allocate the
// outputs and queues the kernel on the current stream. Nothing here links to libtorch; tensors are
// read through DLPack's C exchange table.
#include <nanobind/ndarray.h>
#include <sys/mman.h>

#include <map>
#include <optional>
#include <unordered_map>

#include "launch.hpp"

namespace lamina::python {
namespace {

using nb::dlpack::dltensor;

constexpr int32_t cpu = nb::device::cpu::value;
constexpr int32_t cuda = nb::device::cuda::value;
constexpr auto complex_code = static_cast<uint8_t>(nb::dlpack::dtype_code::Complex);

// DLPackExchangeAPI, major version 1. The functions return 0, or set a Python error.
struct ExchangeTable {
  uint32_t major_version;
  uint32_t minor_version;
  const ExchangeTable* older_table;
  std::array<void*, 3> owning_conversions;
  int (*view)(void* object, dltensor* view);
  int (*current_stream)(int32_t device_type, int32_t index, void** stream);
};

// The view of each argument that is a tensor. Reading one costs a third of a microsecond.
using Views = std::array<std::optional<dltensor>, max_arguments>;

lamina_address address_of(const dltensor& view) {
  return {static_cast<char*>(view.data) + view.byte_offset, 0};
}

// What the launchers need from PyTorch. The GIL guards it.
class Torch {
 public:
  enum Route { dispatcher, direct, direct_with_grad };

  explicit Torch(const nb::module_& torch)
      : tensor_type_(torch.attr("Tensor")),
        parameter_type_(torch.attr("nn").attr("Parameter")),
        is_neg_(tensor_type_.attr("is_neg")),
        is_conj_(tensor_type_.attr("is_conj")),
        storage_offset_(tensor_type_.attr("storage_offset")),
        thread_count_(torch.attr("get_num_threads")),
        table_(static_cast<const ExchangeTable*>(PyCapsule_GetPointer(
            tensor_type_.attr("__dlpack_c_exchange_api__").ptr(), "dlpack_exchange_api"))) {
    if (table_ == nullptr) throw nb::python_error();
    while (table_ != nullptr && table_->major_version != 1) table_ = table_->older_table;
    if (table_ == nullptr || table_->view == nullptr) {
      throw nb::import_error("torch: offers no views of tensors through DLPack 1");
    }
  }

  bool is_tensor(nb::handle object) const {
    return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(tensor_type_.ptr()));
  }

  dltensor view(nb::handle tensor) const {
    dltensor view;
    if (table_->view(tensor.ptr(), &view) != 0) throw nb::python_error();
    return view;
  }

  // A view keeps its offset when its storage is freed, and that offset is then its address.
  bool is_freed(nb::handle tensor, const dltensor& view) const {
    const auto address = reinterpret_cast<uintptr_t>(address_of(view).base);
    return address == nb::cast<uintptr_t>(storage_offset_(tensor)) * (view.dtype.bits / 8);
  }

  // Only the dispatcher can give a meaning to subclasses, lazy views and tensors without memory.
  int route(const nb::tuple& arguments, Views& views) const {
    Route route = direct;
    size_t place = 0;
    for (const nb::handle argument : arguments) {
      std::optional<dltensor>& slot = views.at(place++);
      if (!argument.type().is(tensor_type_) && !argument.type().is(parameter_type_)) {
        if (is_tensor(argument)) return dispatcher;
        continue;
      }
      dltensor& view = slot.emplace();
      if (table_->view(argument.ptr(), &view) != 0) {
        PyErr_Clear();
        return dispatcher;
      }
      if (view.device.device_type != cpu && view.device.device_type != cuda) return dispatcher;
      if (view.data == nullptr || is_neg_(argument).is(Py_True)) return dispatcher;
      if (view.dtype.code == complex_code && is_conj_(argument).is(Py_True)) return dispatcher;
      if (nb::getattr(argument, requires_grad_).is(Py_True)) route = direct_with_grad;
    }
    return route;
  }

  nb::object thread_count() const { return thread_count_(); }

  lamina_stream* current_stream(const Device& device, nb::dlpack::device place) {
    void* native = nullptr;
    if (place.device_type == cuda && table_->current_stream(cuda, place.device_id, &native) != 0) {
      throw nb::python_error();
    }
    const std::pair key(device.handle(), native);
    auto found = streams_.find(key);
    if (found == streams_.end()) {
      Stream stream = place.device_type == cuda ? Stream(device, native) : Stream(device);
      found = streams_.emplace(key, std::move(stream)).first;
    }
    return found->second.handle();
  }

  bool allow_winograd = false;

 private:
  nb::object tensor_type_;
  nb::object parameter_type_;
  nb::object is_neg_;
  nb::object is_conj_;
  nb::object storage_offset_;
  nb::object thread_count_;
  nb::object requires_grad_ = nb::steal(PyUnicode_InternFromString("requires_grad"));
  const ExchangeTable* table_;
  std::map<std::pair<lamina_device*, void*>, Stream> streams_;
};

int64_t bytes_of(const dltensor& packed) {
  int64_t bytes = packed.dtype.bits / 8;
  for (int32_t axis = 0; axis < packed.ndim; ++axis) bytes *= packed.shape[axis];
  return bytes;
}

// Faulting a new tensor in by 4 KiB pages takes longer than most kernels do. NumPy gives the same
// advice from the same size; PyTorch gives none.
void ask_for_huge_pages([[maybe_unused]] uintptr_t start, [[maybe_unused]] uintptr_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t huge_page = 2 << 20;
  if (bytes < 2 * huge_page) return;
  const uintptr_t first = (start + huge_page - 1) / huge_page * huge_page;
  madvise(to_pointer(first), (start + bytes - first) / huge_page * huge_page, MADV_HUGEPAGE);
#endif
}

void add_view(Key& key, const dltensor& view) {
  const auto alignment = reinterpret_cast<uintptr_t>(address_of(view).base) % 16;
  key.append('t', view.device, view.dtype, static_cast<char>(alignment));
  key.append_all(view.shape, view.ndim);
  key.append_all(view.strides, view.ndim);
}

class Launcher {
 public:
  // prepare(*arguments) checks the arguments and returns their Recipe. The leading ones are the
  // operands. A tensor after those stands for a number, so its value goes into the plan.
  // precision() gives the setting of PyTorch's that a GPU's plan depends on.
  Launcher(Torch& torch, nb::callable prepare, nb::callable precision, size_t operands)
      : torch_(torch),
        prepare_(std::move(prepare)),
        precision_(std::move(precision)),
        operands_(operands) {}

  template <Unwanted unwanted>
  nb::object launch(const nb::tuple& arguments) {
    Views views;
    size_t place = 0;
    for (const nb::handle argument : arguments) {
      if (torch_.is_tensor(argument)) views.at(place) = torch_.view(argument);
      ++place;
    }
    return run(arguments, views, unwanted);
  }

  // The outputs when neither the dispatcher nor autograd is needed, and otherwise the route.
  nb::object launch_or_route(const nb::tuple& arguments, bool grad_enabled) {
    Views views;
    const int route = torch_.route(arguments, views);
    const bool plain =
        route == Torch::direct || (route == Torch::direct_with_grad && !grad_enabled);
    return plain ? run(arguments, views, Unwanted::empty) : nb::int_(route);
  }

  void forget_recipes() { recipes_.clear(); }

  // For the garbage collector, since prepare is a method of the launcher's owner.
  static int traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (nb::inst_ready(self)) Py_VISIT(nb::inst_ptr<Launcher>(self)->prepare_.ptr());
    return 0;
  }

  static int clear(PyObject* self) {
    if (nb::inst_ready(self)) nb::inst_ptr<Launcher>(self)->prepare_.reset();
    return 0;
  }

 private:
  nb::object run(const nb::tuple& arguments, const Views& views, Unwanted unwanted) {
    std::array<lamina_address, max_arguments> addresses{};
    size_t count = 0;
    Key key;
    nb::dlpack::device place{cpu, 0};
    for (const nb::handle argument : arguments) {
      if (const std::optional<dltensor>& view = views.at(count); view && count < operands_) {
        add_view(key, *view);
        key.append(torch_.is_freed(argument, *view));  // for prepare to refuse, unless it is empty
        place = view->device;
        addresses.at(count) = address_of(*view);
      } else {
        key.add(argument, Key::Numbers::boxed_too);
      }
      ++count;
    }
    key.add(place.device_type == cpu ? torch_.thread_count() : call_python(precision_),
            Key::Numbers::plain);
    key.append(torch_.allow_winograd);
    const nb::object held = find_recipe(key, arguments);
    const Recipe& recipe = *nb::inst_ptr<Recipe>(held);
    const auto locate = [&](nb::handle tensor, bool is_output) {
      const dltensor view = torch_.view(tensor);
      // A kept workspace may be far larger than this plan's.
      if (place.device_type == cpu) {
        ask_for_huge_pages(reinterpret_cast<uintptr_t>(address_of(view).base),
                           is_output ? bytes_of(view) : recipe.workspace_bytes());
      }
      return address_of(view);
    };
    lamina_stream* stream = torch_.current_stream(recipe.device, place);
    return recipe.run({addresses.data(), count}, stream, unwanted, locate);
  }

  nb::object find_recipe(const Key& key, const nb::tuple& arguments) {
    if (const auto found = recipes_.find(key.bytes()); key.complete() && found != recipes_.end()) {
      return found->second;
    }
    nb::object recipe = call_python(prepare_, *arguments);
    if (!nb::isinstance<Recipe>(recipe)) throw nb::type_error("prepare: must return a Recipe");
    if (key.complete()) recipes_.emplace(key.bytes(), recipe);
    return recipe;
  }

  Torch& torch_;
  nb::callable prepare_;
  nb::callable precision_;
  size_t operands_;
  std::unordered_map<std::string, nb::object> recipes_;
};

}  // namespace

void bind_torch(nb::module_& module) {
  nb::class_<Torch>(module, "Torch")
      .def(nb::init<const nb::module_&>())
      .def_rw("allow_winograd", &Torch::allow_winograd)
      .def("route", [](const Torch& torch, const nb::tuple& arguments) {
        Views views;
        return torch.route(arguments, views);
      });
  module.attr("DISPATCHER") = static_cast<int>(Torch::dispatcher);
  module.def("ask_for_huge_pages", ask_for_huge_pages);

  static const PyType_Slot collectable[] = {
      {Py_tp_traverse, reinterpret_cast<void*>(Launcher::traverse)},
      {Py_tp_clear, reinterpret_cast<void*>(Launcher::clear)},
      {0, nullptr}};
  nb::class_<Launcher>(module, "Launcher", nb::type_slots(collectable), nb::is_weak_referenceable())
      .def(nb::init<Torch&, nb::callable, nb::callable, size_t>(), nb::keep_alive<1, 2>())
      .def("launch", &Launcher::launch<Unwanted::empty>)
      .def("launch_for_graph", &Launcher::launch<Unwanted::none>)
      .def("launch_or_route", &Launcher::launch_or_route)
      .def("forget_recipes", &Launcher::forget_recipes);
}

}  // namespace lamina::python

// Repeating a call on arrays without the Python code that checked and planned it. NumPy's are read
// through the buffer protocol, so nothing here links to NumPy.
#include <cstring>
#include <unordered_map>

#include "launch.hpp"

namespace lamina::python {
namespace {

// It also keeps the array from being resized while the GIL is released.
class HeldBuffer {
 public:
  HeldBuffer() = default;
  HeldBuffer(const HeldBuffer&) = delete;
  HeldBuffer& operator=(const HeldBuffer&) = delete;
  ~HeldBuffer() {
    if (held_) PyBuffer_Release(&buffer_);
  }

  // Null if the array's type has no format.
  const Py_buffer* hold(nb::handle array, int flags) {
    held_ = PyObject_GetBuffer(array.ptr(), &buffer_, flags) == 0;
    if (!held_) PyErr_Clear();
    return held_ ? &buffer_ : nullptr;
  }

 private:
  Py_buffer buffer_;
  bool held_ = false;
};

// What lamina/_repeats.py provides.
struct Package {
  nb::object numpy_array;  // the type
  nb::object numpy_scalar;
  // From any other array, None or (its Array, what a recipe depends on).
  nb::object describe;
  nb::object stream_of;
  nb::str dlpack{"__dlpack__"};
};

lamina_address address_in(nb::handle array) {
  return to_c(nb::cast<Address>(array.attr("_address")));
}

// The positional arguments and then the values of the keywords.
class Arguments {
 public:
  Arguments(const Package& package, const nb::tuple& positional, const nb::dict& keywords)
      : package_(package), readable_(positional.size() + keywords.size() <= max_arguments) {
    int32_t threads = 0;
    check(lamina_get_num_threads(&threads));
    key_.append(threads, positional.size());
    for (const nb::handle value : positional) add(value);
    for (const auto& [name, value] : keywords) {
      key_.add(name, Key::Numbers::plain);
      add(value);
    }
  }

  const std::string* key() const { return readable_ && key_.complete() ? &key_.bytes() : nullptr; }
  std::span<const lamina_address> addresses() const { return {addresses_.data(), count_}; }
  nb::handle operator[](size_t place) const { return values_.at(place); }

 private:
  void add(nb::handle value) {
    if (key() == nullptr) return;
    values_[count_] = value;
    if (value.type().is(package_.numpy_array)) {
      add_numpy(value);
    } else if (nb::isinstance(value, package_.numpy_scalar)) {
      key_.add(value, Key::Numbers::boxed_too);
    } else if (call_python(PyObject_HasAttr, value.ptr(), package_.dlpack.ptr()) != 0) {
      add_described(value);
    } else {
      key_.add(value, Key::Numbers::plain);
    }
    ++count_;
  }

  void add_address(nb::handle array, lamina_address address) {
    addresses_[count_] = address;
    // A recipe made for one array in two places must not serve two arrays.
    const auto first_place =
        std::ranges::find(values_, array.ptr(), [](nb::handle one) { return one.ptr(); }) -
        values_.begin();
    key_.append('a', Py_TYPE(array.ptr()), first_place,
                (reinterpret_cast<uintptr_t>(address.base) + address.offset) % 16);
  }

  void add_described(nb::handle array) {
    const nb::object& described = descriptions_[count_] = call_python(package_.describe, array);
    readable_ = !described.is_none();
    if (!readable_) return;
    add_address(array, address_in(described[0]));
    for (const nb::handle fact : nb::object(described[1])) key_.add(fact, Key::Numbers::plain);
  }

  void add_numpy(nb::handle array) {
    const Py_buffer* buffer = buffers_[count_].hold(array, PyBUF_RECORDS_RO);
    readable_ = buffer != nullptr;
    if (!readable_) return;
    add_address(array, {buffer->buf, 0});
    key_.append(buffer->readonly);
    key_.append_all(buffer->format, std::strlen(buffer->format));
    key_.append_all(buffer->shape, buffer->ndim);
    key_.append_all(buffer->strides, buffer->ndim);
    // The buffer hides the strides of axes of size 1, which can decide a result's layout.
    if (std::count(buffer->shape, buffer->shape + buffer->ndim, 1) > 0)
      key_.add(array.attr("strides"), Key::Numbers::plain);
  }

  const Package& package_;
  bool readable_;
  Key key_;
  size_t count_ = 0;
  std::array<nb::handle, max_arguments> values_;
  std::array<lamina_address, max_arguments> addresses_{};
  std::array<HeldBuffer, max_arguments> buffers_;
  std::array<nb::object, max_arguments> descriptions_;  // which keep the arrays' memory alive
};

// The recipes of one function. The GIL guards it.
class Repeater {
 public:
  Repeater(nb::object numpy_array, nb::object numpy_scalar, nb::object describe,
           nb::object stream_of)
      : package_{std::move(numpy_array), std::move(numpy_scalar), std::move(describe),
                 std::move(stream_of)} {}

  // The result of a call that has a recipe. Otherwise the key for its recipe, or None if it has
  // none.
  nb::object repeat(const nb::tuple& positional, const nb::dict& keywords) const {
    const Arguments arguments(package_, positional, keywords);
    const std::string* key = arguments.key();
    if (key == nullptr) return nb::none();
    const auto found = known_.find(*key);
    if (found == known_.end()) return nb::bytes(key->data(), key->size());
    const Known known = found->second;  // a copy, since another thread may forget it
    auto& stream = nb::cast<Stream&>(call_python(package_.stream_of, known.device));
    nb::object outputs =
        nb::cast<const Recipe&>(known.recipe)
            .run(arguments.addresses(), stream.handle(), Unwanted::empty,
                 [this](nb::handle array, bool /*is_output*/) { return address_of(array); });
    {
      const ReleasedGil released;
      stream.synchronize();
    }
    return known.returned ? nb::borrow(arguments[*known.returned]) : outputs;
  }

  void remember(const nb::bytes& key, nb::object recipe, std::optional<size_t> returned) {
    const nb::str device(nb::cast<const Recipe&>(recipe).device.name().c_str());
    known_[std::string(key.c_str(), key.size())] = {std::move(recipe), device, returned};
  }

  void forget_recipes() { known_.clear(); }

 private:
  struct Known {
    nb::object recipe;
    nb::object device;  // its name
    // The place of the argument that the function gives back, if it has no outputs.
    std::optional<size_t> returned;
  };

  lamina_address address_of(nb::handle output) const {
    if (!output.type().is(package_.numpy_array)) return address_in(output);
    HeldBuffer held;
    const Py_buffer* buffer = held.hold(output, PyBUF_STRIDES);
    if (buffer == nullptr) throw nb::type_error("allocators: must give arrays");
    return {buffer->buf, 0};
  }

  Package package_;
  std::unordered_map<std::string, Known> known_;
};

}  // namespace

void bind_repeats(nb::module_& module) {
  nb::class_<Repeater>(module, "Repeater", nb::is_weak_referenceable())
      .def(nb::init<nb::object, nb::object, nb::object, nb::object>())
      .def("repeat", &Repeater::repeat)
      .def("remember", &Repeater::remember, nb::arg(), nb::arg(), nb::arg().none())
      .def("forget_recipes", &Repeater::forget_recipes);
}

}  // namespace lamina::python

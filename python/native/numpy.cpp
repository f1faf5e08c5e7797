// Repeating a call on NumPy arrays without the Python code that checked and planned it. Arrays are
// read through the buffer protocol, so nothing here links to NumPy.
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

struct NumPy {
  nb::object array_type;
  nb::object scalar_type;
};

// The positional arguments and then the values of the keywords.
class Arguments {
 public:
  Arguments(const NumPy& numpy, const nb::tuple& positional, const nb::dict& keywords)
      : numpy_(numpy), readable_(positional.size() + keywords.size() <= max_arguments) {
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
    if (value.type().is(numpy_.array_type)) {
      add_array(value);
    } else {
      const bool is_scalar = nb::isinstance(value, numpy_.scalar_type);
      key_.add(value, is_scalar ? Key::Numbers::boxed_too : Key::Numbers::plain);
    }
    ++count_;
  }

  void add_array(nb::handle array) {
    const Py_buffer* buffer = buffers_[count_].hold(array, PyBUF_RECORDS_RO);
    readable_ = buffer != nullptr;
    if (!readable_) return;
    addresses_[count_] = {buffer->buf, 0};
    // A recipe made for one array in two places must not serve two arrays.
    const auto first_place =
        std::ranges::find(values_, array.ptr(), [](nb::handle one) { return one.ptr(); }) -
        values_.begin();
    key_.append('a', first_place, buffer->readonly, reinterpret_cast<uintptr_t>(buffer->buf) % 16);
    key_.append_all(buffer->format, std::strlen(buffer->format));
    key_.append_all(buffer->shape, buffer->ndim);
    key_.append_all(buffer->strides, buffer->ndim);
    // The buffer hides the strides of axes of size 1, which can decide a result's layout.
    if (std::count(buffer->shape, buffer->shape + buffer->ndim, 1) > 0)
      key_.add(array.attr("strides"), Key::Numbers::plain);
  }

  const NumPy& numpy_;
  bool readable_;
  Key key_;
  size_t count_ = 0;
  std::array<nb::handle, max_arguments> values_;
  std::array<lamina_address, max_arguments> addresses_{};
  std::array<HeldBuffer, max_arguments> buffers_;
};

lamina_address address_of(nb::handle array, bool /*is_output*/) {
  HeldBuffer held;
  const Py_buffer* buffer = held.hold(array, PyBUF_STRIDES);
  if (buffer == nullptr) throw nb::type_error("allocators: must give arrays");
  return {buffer->buf, 0};
}

// The recipes of one function. The GIL guards it.
class Repeater {
 public:
  Repeater(nb::object array_type, nb::object scalar_type)
      : numpy_{std::move(array_type), std::move(scalar_type)} {}

  // The result of a call that has a recipe. Otherwise the key for its recipe, or None if it has
  // none.
  nb::object repeat(Stream& stream, const nb::tuple& positional, const nb::dict& keywords) const {
    const Arguments arguments(numpy_, positional, keywords);
    const std::string* key = arguments.key();
    if (key == nullptr) return nb::none();
    const auto found = known_.find(*key);
    if (found == known_.end()) return nb::bytes(key->data(), key->size());
    const auto [recipe, returned] = found->second;  // a copy, since another thread may forget it
    nb::object outputs = nb::cast<const Recipe&>(recipe).run(arguments.addresses(), stream.handle(),
                                                             Unwanted::empty, address_of);
    return returned ? nb::borrow(arguments[*returned]) : outputs;
  }

  // returned is the place of the argument that the function gives back, if it has no outputs.
  void remember(const nb::bytes& key, nb::object recipe, std::optional<size_t> returned) {
    known_[std::string(key.c_str(), key.size())] = {std::move(recipe), returned};
  }

  void forget_recipes() { known_.clear(); }

 private:
  NumPy numpy_;
  std::unordered_map<std::string, std::pair<nb::object, std::optional<size_t>>> known_;
};

}  // namespace

void bind_numpy(nb::module_& module) {
  nb::class_<Repeater>(module, "Repeater", nb::is_weak_referenceable())
      .def(nb::init<nb::object, nb::object>())
      .def("repeat", &Repeater::repeat)
      .def("remember", &Repeater::remember, nb::arg(), nb::arg(), nb::arg().none())
      .def("forget_recipes", &Repeater::forget_recipes);
}

}  // namespace lamina::python

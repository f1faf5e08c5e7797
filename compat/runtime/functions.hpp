// The rest of what template/definitions.hpp calls.
#pragma once

#include "runtime/arithmetic.hpp"
#include "runtime/boundary.hpp"
#include "runtime/copy.hpp"
#include "runtime/products.hpp"

#pragma GCC visibility push(default)
namespace lamina::compat {

// Frees a new tensor unless it is handed over.
class NewTensor : public Tensor {
 public:
  explicit NewTensor(Type type) : Tensor(create(type)) {}
  NewTensor(const NewTensor&) = delete;
  ~NewTensor() { release(); }

  void* hand_over() const {
    retain();
    return raw();
  }
};

// These return the structs of new tensors.
void* new_tensor(State& state, Type type, const Extents& extents, void* storage = nullptr,
                 long offset = 0);
void* new_clone(State& state, const Tensor& source);
void* new_contiguous(State& state, const Tensor& source);

template <class Method, class... Arguments>
void* new_view(const Tensor& source, Method method, const Arguments&... arguments) {
  const NewTensor made(source.type());
  (made.*method)(source, arguments...);
  return made.hand_over();
}

template <class Element>
Element read(State& state, const View& element) {
  Element value;
  download(state, element, &value);
  return value;
}

View element_of(const Storage& storage, long index);
void resize_to_list(State& state, const Tensor& tensor, const THLongStorage* size,
                    const THLongStorage* stride);
void* data_of(const Tensor& tensor);
void copy(State& state, const Tensor& source, const Tensor& destination);

}  // namespace lamina::compat
#pragma GCC visibility pop

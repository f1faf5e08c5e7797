// Included for each type, to define what TH/declarations.h declares.

#ifdef TH_STATE_TYPE
#define STATE state_of(state)
#else
#define STATE host_state()
#endif
#define TYPE type_of(static_cast<THTensor*>(nullptr))
#define SOURCE_OR_SELF Tensor(source != nullptr ? source : self, "source")

// ---- Storages

THStorage* THStorage_(new)(TH_ONLY_STATE) {
  return static_cast<THStorage*>(guarded([&] { return Storage::create(STATE, TYPE).raw(); }));
}

THStorage* THStorage_(newWithSize)(TH_STATE ptrdiff_t size) {
  return static_cast<THStorage*>(guarded([&] { return Storage::create(STATE, TYPE, size).raw(); }));
}

THStorage* THStorage_(newWithData)(TH_STATE TH_REAL* data, ptrdiff_t size) {
  return static_cast<THStorage*>(
      guarded([&] { return Storage::wrap(STATE, TYPE, data, size).raw(); }));
}

void THStorage_(retain)(TH_STATE THStorage* self) { Storage(self, TYPE).retain(); }

void THStorage_(free)(TH_STATE THStorage* self) { Storage(self, TYPE).release(); }

void THStorage_(resize)(TH_STATE THStorage* self, ptrdiff_t size) {
  guarded([&] { Storage(self, "self").resize(STATE, size); });
}

ptrdiff_t THStorage_(size)(TH_STATE const THStorage* self) {
  return guarded([&] { return non_null(self, "self").size; });
}

TH_REAL* THStorage_(data)(TH_STATE const THStorage* self) {
  return guarded([&] { return non_null(self, "self").data; });
}

TH_REAL THStorage_(get)(TH_STATE const THStorage* self, ptrdiff_t index) {
  return guarded([&] { return read<TH_REAL>(STATE, element_of({self, "self"}, index)); });
}

void THStorage_(set)(TH_STATE THStorage* self, ptrdiff_t index, TH_REAL value) {
  guarded([&] { upload(STATE, &value, element_of({self, "self"}, index)); });
}

void THStorage_(fill)(TH_STATE THStorage* self, TH_REAL value) {
  guarded([&] { fill(STATE, Storage(self, "self").view(), &value); });
}

// ---- Lifetime and properties

THTensor* THTensor_(new)(TH_ONLY_STATE) {
  return static_cast<THTensor*>(guarded([&] { return Tensor::create(TYPE).raw(); }));
}

THTensor* THTensor_(newWithTensor)(TH_STATE THTensor* source) {
  return static_cast<THTensor*>(guarded([&] { return new_view(NAMED(source), &Tensor::set); }));
}

THTensor* THTensor_(newWithStorage)(TH_STATE THStorage* storage, ptrdiff_t offset,
                                    THLongStorage* size, THLongStorage* stride) {
  return static_cast<THTensor*>(guarded([&] {
    return new_tensor(STATE, TYPE, {size, stride}, storage, offset);
  }));
}

THTensor* THTensor_(newWithSize)(TH_STATE THLongStorage* size, THLongStorage* stride) {
  return static_cast<THTensor*>(guarded([&] { return new_tensor(STATE, TYPE, {size, stride}); }));
}

THTensor* THTensor_(newWithSize1d)(TH_STATE long size0) {
  return static_cast<THTensor*>(guarded([&] { return new_tensor(STATE, TYPE, Dims{size0}); }));
}

THTensor* THTensor_(newWithSize2d)(TH_STATE long size0, long size1) {
  return static_cast<THTensor*>(guarded([&] {
    return new_tensor(STATE, TYPE, Dims{size0, size1});
  }));
}

THTensor* THTensor_(newWithSize3d)(TH_STATE long size0, long size1, long size2) {
  return static_cast<THTensor*>(guarded([&] {
    return new_tensor(STATE, TYPE, Dims{size0, size1, size2});
  }));
}

THTensor* THTensor_(newWithSize4d)(TH_STATE long size0, long size1, long size2, long size3) {
  return static_cast<THTensor*>(guarded([&] {
    return new_tensor(STATE, TYPE, Dims{size0, size1, size2, size3});
  }));
}

THTensor* THTensor_(newClone)(TH_STATE THTensor* source) {
  return static_cast<THTensor*>(guarded([&] { return new_clone(STATE, NAMED(source)); }));
}

THTensor* THTensor_(newContiguous)(TH_STATE THTensor* source) {
  return static_cast<THTensor*>(guarded([&] { return new_contiguous(STATE, NAMED(source)); }));
}

void THTensor_(retain)(TH_STATE THTensor* self) {
  if (self != nullptr) NAMED(self).retain();
}

void THTensor_(free)(TH_STATE THTensor* self) {
  if (self != nullptr) NAMED(self).release();
}

THStorage* THTensor_(storage)(TH_STATE const THTensor* self) {
  return guarded([&] { return non_null(self, "self").storage; });
}

ptrdiff_t THTensor_(storageOffset)(TH_STATE const THTensor* self) {
  return guarded([&] { return NAMED(self).offset(); });
}

TH_REAL* THTensor_(data)(TH_STATE const THTensor* self) {
  return static_cast<TH_REAL*>(guarded([&] { return data_of(NAMED(self)); }));
}

int THTensor_(nDimension)(TH_STATE const THTensor* self) {
  return guarded([&] { return NAMED(self).rank(); });
}

long THTensor_(size)(TH_STATE const THTensor* self, int dimension) {
  return guarded([&] {
    const int axis = NAMED(self).checked_axis(dimension);
    return self->size[axis];
  });
}

long THTensor_(stride)(TH_STATE const THTensor* self, int dimension) {
  return guarded([&] {
    const int axis = NAMED(self).checked_axis(dimension);
    return self->stride[axis];
  });
}

THLongStorage* THTensor_(newSizeOf)(TH_STATE THTensor* self) {
  return guarded([&] { return new_list(NAMED(self).shape()); });
}

THLongStorage* THTensor_(newStrideOf)(TH_STATE THTensor* self) {
  return guarded([&] { return new_list(NAMED(self).strides()); });
}

ptrdiff_t THTensor_(nElement)(TH_STATE const THTensor* self) {
  return guarded([&] { return NAMED(self).count(); });
}

int THTensor_(isContiguous)(TH_STATE const THTensor* self) {
  return guarded([&] { return NAMED(self).view().is_contiguous(); });
}

int THTensor_(isSameSizeAs)(TH_STATE const THTensor* self, const THTensor* other) {
  return guarded([&] { return NAMED(self).shape() == NAMED(other).shape(); });
}

// ---- Resizing and views

void THTensor_(resize)(TH_STATE THTensor* self, THLongStorage* size, THLongStorage* stride) {
  guarded([&] { resize_to_list(STATE, NAMED(self), size, stride); });
}

void THTensor_(resizeAs)(TH_STATE THTensor* self, THTensor* source) {
  guarded([&] { resize(STATE, NAMED(self), NAMED(source).shape()); });
}

void THTensor_(resize1d)(TH_STATE THTensor* self, long size0) {
  guarded([&] { resize(STATE, NAMED(self), Dims{size0}); });
}

void THTensor_(resize2d)(TH_STATE THTensor* self, long size0, long size1) {
  guarded([&] { resize(STATE, NAMED(self), Dims{size0, size1}); });
}

void THTensor_(resize3d)(TH_STATE THTensor* self, long size0, long size1, long size2) {
  guarded([&] { resize(STATE, NAMED(self), Dims{size0, size1, size2}); });
}

void THTensor_(resize4d)(TH_STATE THTensor* self, long size0, long size1, long size2, long size3) {
  guarded([&] { resize(STATE, NAMED(self), Dims{size0, size1, size2, size3}); });
}

void THTensor_(set)(TH_STATE THTensor* self, THTensor* source) {
  guarded([&] { NAMED(self).set(NAMED(source)); });
}

void THTensor_(setStorage)(TH_STATE THTensor* self, THStorage* storage, ptrdiff_t offset,
                           THLongStorage* size, THLongStorage* stride) {
  guarded([&] { Resize(STATE, NAMED(self), {storage, TYPE}, offset, {size, stride}).commit(); });
}

void THTensor_(narrow)(TH_STATE THTensor* self, THTensor* source, int dimension, long first,
                       long size) {
  guarded([&] { NAMED(self).narrow(SOURCE_OR_SELF, dimension, first, size); });
}

void THTensor_(select)(TH_STATE THTensor* self, THTensor* source, int dimension, long index) {
  guarded([&] { NAMED(self).select(SOURCE_OR_SELF, dimension, index); });
}

void THTensor_(transpose)(TH_STATE THTensor* self, THTensor* source, int dimension1,
                          int dimension2) {
  guarded([&] { NAMED(self).transpose(SOURCE_OR_SELF, dimension1, dimension2); });
}

THTensor* THTensor_(newNarrow)(TH_STATE THTensor* source, int dimension, long first, long size) {
  return static_cast<THTensor*>(
      guarded([&] { return new_view(NAMED(source), &Tensor::narrow, dimension, first, size); }));
}

THTensor* THTensor_(newSelect)(TH_STATE THTensor* source, int dimension, long index) {
  return static_cast<THTensor*>(
      guarded([&] { return new_view(NAMED(source), &Tensor::select, dimension, index); }));
}

THTensor* THTensor_(newTranspose)(TH_STATE THTensor* source, int dimension1, int dimension2) {
  return static_cast<THTensor*>(
      guarded([&] { return new_view(NAMED(source), &Tensor::transpose, dimension1, dimension2); }));
}

THTensor* THTensor_(newView)(TH_STATE THTensor* source, THLongStorage* size) {
  return static_cast<THTensor*>(
      guarded([&] { return new_view(NAMED(source), &Tensor::reshape, read_list(size, "size")); }));
}

// ---- Elements

TH_REAL THTensor_(get1d)(TH_STATE const THTensor* self, long i0) {
  return guarded([&] { return read<TH_REAL>(STATE, NAMED(self).at({i0})); });
}

TH_REAL THTensor_(get2d)(TH_STATE const THTensor* self, long i0, long i1) {
  return guarded([&] { return read<TH_REAL>(STATE, NAMED(self).at({i0, i1})); });
}

TH_REAL THTensor_(get3d)(TH_STATE const THTensor* self, long i0, long i1, long i2) {
  return guarded([&] { return read<TH_REAL>(STATE, NAMED(self).at({i0, i1, i2})); });
}

TH_REAL THTensor_(get4d)(TH_STATE const THTensor* self, long i0, long i1, long i2, long i3) {
  return guarded([&] { return read<TH_REAL>(STATE, NAMED(self).at({i0, i1, i2, i3})); });
}

void THTensor_(set1d)(TH_STATE THTensor* self, long i0, TH_REAL value) {
  guarded([&] { upload(STATE, &value, NAMED(self).at({i0})); });
}

void THTensor_(set2d)(TH_STATE THTensor* self, long i0, long i1, TH_REAL value) {
  guarded([&] { upload(STATE, &value, NAMED(self).at({i0, i1})); });
}

void THTensor_(set3d)(TH_STATE THTensor* self, long i0, long i1, long i2, TH_REAL value) {
  guarded([&] { upload(STATE, &value, NAMED(self).at({i0, i1, i2})); });
}

void THTensor_(set4d)(TH_STATE THTensor* self, long i0, long i1, long i2, long i3, TH_REAL value) {
  guarded([&] { upload(STATE, &value, NAMED(self).at({i0, i1, i2, i3})); });
}

void THTensor_(fill)(TH_STATE THTensor* self, TH_REAL value) {
  guarded([&] { fill(STATE, NAMED(self).view(), &value); });
}

void THTensor_(zero)(TH_STATE THTensor* self) {
  guarded([&] {
    const TH_REAL zero{};
    fill(STATE, NAMED(self).view(), &zero);
  });
}

// ---- Copies

void THTensor_(copy)(TH_STATE THTensor* self, THTensor* source) {
  guarded([&] { copy(STATE, NAMED(source), NAMED(self)); });
}

#define COPY_FROM_HOST(Name)                                                        \
  void THTensor_(copy##Name)(TH_STATE THTensor * self, TH##Name##Tensor * source) { \
    guarded([&] { copy(STATE, NAMED(source), NAMED(self)); });                      \
  }
#define COPY_FROM_DEVICE(Name, State)                                                          \
  void THTensor_(copy##Name)(TH_STATE_OR(State), THTensor * self, TH##Name##Tensor * source) { \
    guarded([&] { copy(state_of(state), NAMED(source), NAMED(self)); });                       \
  }

COPY_FROM_HOST(Byte)
COPY_FROM_HOST(Char)
COPY_FROM_HOST(Short)
COPY_FROM_HOST(Int)
COPY_FROM_HOST(Long)
COPY_FROM_HOST(Float)
COPY_FROM_HOST(Double)
COPY_FROM_HOST(ZFloat)
COPY_FROM_DEVICE(Cuda, THCState)
COPY_FROM_DEVICE(CudaHalf, THCState)
COPY_FROM_DEVICE(CudaDouble, THCState)
COPY_FROM_DEVICE(ZCuda, THCState)
COPY_FROM_DEVICE(Cl, THClState)

// ---- Arithmetic

#ifdef TH_SUM
void THTensor_(add)(TH_STATE THTensor* self, THTensor* a, TH_REAL value) {
  guarded([&] { map(STATE, LAMINA_ADD, NAMED(self), {NAMED(a)}, value); });
}

void THTensor_(mul)(TH_STATE THTensor* self, THTensor* a, TH_REAL value) {
  guarded([&] { map(STATE, LAMINA_MULTIPLY, NAMED(self), {NAMED(a)}, value); });
}

void THTensor_(pow)(TH_STATE THTensor* self, THTensor* a, TH_REAL value) {
  guarded([&] { map(STATE, LAMINA_POWER, NAMED(self), {NAMED(a)}, value); });
}

void THTensor_(div)(TH_STATE THTensor* self, THTensor* a, TH_REAL value) {
  guarded([&] { divide(STATE, NAMED(self), NAMED(a), value); });
}

void THTensor_(cadd)(TH_STATE THTensor* self, THTensor* a, TH_REAL value, THTensor* b) {
  guarded([&] { map(STATE, LAMINA_ADD_SCALED, NAMED(self), {NAMED(a), NAMED(b)}, value); });
}

void THTensor_(cmul)(TH_STATE THTensor* self, THTensor* a, THTensor* b) {
  guarded([&] { map(STATE, LAMINA_MULTIPLY, NAMED(self), {NAMED(a), NAMED(b)}); });
}

void THTensor_(cdiv)(TH_STATE THTensor* self, THTensor* a, THTensor* b) {
  guarded([&] { map(STATE, LAMINA_DIVIDE, NAMED(self), {NAMED(a), NAMED(b)}); });
}

void THTensor_(cpow)(TH_STATE THTensor* self, THTensor* a, THTensor* b) {
  guarded([&] { map(STATE, LAMINA_POWER, NAMED(self), {NAMED(a), NAMED(b)}); });
}

void THTensor_(addcmul)(TH_STATE THTensor* self, THTensor* t, TH_REAL value, THTensor* a,
                        THTensor* b) {
  guarded([&] { map(STATE, LAMINA_ADDCMUL, NAMED(self), {NAMED(t), NAMED(a), NAMED(b)}, value); });
}

void THTensor_(addcdiv)(TH_STATE THTensor* self, THTensor* t, TH_REAL value, THTensor* a,
                        THTensor* b) {
  guarded([&] { map(STATE, LAMINA_ADDCDIV, NAMED(self), {NAMED(t), NAMED(a), NAMED(b)}, value); });
}

void THTensor_(sum)(TH_STATE THTensor* self, THTensor* a, long dimension) {
  guarded([&] { reduce_along(STATE, summation, NAMED(self), NAMED(a), dimension); });
}

TH_SUM THTensor_(sumall)(TH_STATE THTensor* a) {
  return guarded([&] { return reduce_all(STATE, summation, NAMED(a)).as<TH_SUM>(); });
}

TH_SUM THTensor_(dot)(TH_STATE THTensor* a, THTensor* b) {
  return guarded([&] { return dot(STATE, NAMED(a), NAMED(b)).as<TH_SUM>(); });
}

TH_NORM THTensor_(normall)(TH_STATE THTensor* a, TH_ORDER p) {
  return guarded([&] { return reduce_all(STATE, p_norm(Scalar(p).real), NAMED(a)).as<TH_NORM>(); });
}
#endif

#if defined(TH_SUM) && !defined(TH_IS_COMPLEX)
void THTensor_(abs)(TH_STATE THTensor* self, THTensor* a) {
  guarded([&] { map(STATE, LAMINA_ABS, NAMED(self), {NAMED(a)}); });
}

void THTensor_(sign)(TH_STATE THTensor* self, THTensor* a) {
  guarded([&] { map(STATE, LAMINA_SIGN, NAMED(self), {NAMED(a)}); });
}

void THTensor_(tanh)(TH_STATE THTensor* self, THTensor* a) {
  guarded([&] { map(STATE, LAMINA_TANH, NAMED(self), {NAMED(a)}); });
}

void THTensor_(sigmoid)(TH_STATE THTensor* self, THTensor* a) {
  guarded([&] { map(STATE, LAMINA_SIGMOID, NAMED(self), {NAMED(a)}); });
}

void THTensor_(laminaBernoulli)(TH_STATE THTensor* self, long seed, double p) {
  guarded([&] { fill_bernoulli(STATE, NAMED(self), seed, p); });
}

TH_SUM THTensor_(meanall)(TH_STATE THTensor* a) {
  return guarded([&] { return mean_of_all(STATE, NAMED(a)).as<TH_SUM>(); });
}

void THTensor_(mean)(TH_STATE THTensor* self, THTensor* a, long dimension) {
  guarded([&] { mean_along(STATE, NAMED(self), NAMED(a), dimension); });
}

TH_SUM THTensor_(maxall)(TH_STATE THTensor* a) {
  return guarded([&] { return extreme_of_all(STATE, Extreme::largest, NAMED(a)).as<TH_SUM>(); });
}

void THTensor_(max)(TH_STATE THTensor* self, THTensor* indices, THTensor* a, long dimension) {
  guarded([&] {
    extreme_along(STATE, Extreme::largest, NAMED(self), NAMED(indices), NAMED(a), dimension);
  });
}

TH_SUM THTensor_(minall)(TH_STATE THTensor* a) {
  return guarded([&] { return extreme_of_all(STATE, Extreme::smallest, NAMED(a)).as<TH_SUM>(); });
}

void THTensor_(min)(TH_STATE THTensor* self, THTensor* indices, THTensor* a, long dimension) {
  guarded([&] {
    extreme_along(STATE, Extreme::smallest, NAMED(self), NAMED(indices), NAMED(a), dimension);
  });
}

void THTensor_(addmm)(TH_STATE THTensor* self, TH_REAL beta, THTensor* t, TH_REAL alpha,
                      THTensor* a, THTensor* b) {
  guarded([&] {
    add_product(STATE, Product::matrices, NAMED(self), beta, Tensor(t != nullptr ? t : self, "t"),
                alpha, NAMED(a), NAMED(b));
  });
}

void THTensor_(addmv)(TH_STATE THTensor* self, TH_REAL beta, THTensor* t, TH_REAL alpha,
                      THTensor* a, THTensor* b) {
  guarded([&] {
    add_product(STATE, Product::matrix_and_vector, NAMED(self), beta,
                Tensor(t != nullptr ? t : self, "t"), alpha, NAMED(a), NAMED(b));
  });
}

void THTensor_(addr)(TH_STATE THTensor* self, TH_REAL beta, THTensor* t, TH_REAL alpha, THTensor* a,
                     THTensor* b) {
  guarded([&] {
    add_product(STATE, Product::outer, NAMED(self), beta, Tensor(t != nullptr ? t : self, "t"),
                alpha, NAMED(a), NAMED(b));
  });
}
#endif

#undef STATE
#undef TYPE
#undef SOURCE_OR_SELF
#undef COPY_FROM_HOST
#undef COPY_FROM_DEVICE

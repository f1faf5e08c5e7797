/* The functions of one type. For Cuda, THTensor_(free)(TH_STATE THTensor* self) reads
 * THCudaTensor_free(THCState* state, THCudaTensor* self); host types take no state.
 *
 * What a function named new returns is the caller's to free. New memory is not zeroed. */

/* ---- Storages -------------------------------------------------------------------------------- */

THStorage* THStorage_(new)(TH_ONLY_STATE);
THStorage* THStorage_(newWithSize)(TH_STATE ptrdiff_t size);
/* A host storage takes data over, as memory from malloc. A device's only borrows it. */
THStorage* THStorage_(newWithData)(TH_STATE TH_REAL* data, ptrdiff_t size);
void THStorage_(retain)(TH_STATE THStorage* self);
void THStorage_(free)(TH_STATE THStorage* self);
/* Keeps the elements that still fit. */
void THStorage_(resize)(TH_STATE THStorage* self, ptrdiff_t size);
ptrdiff_t THStorage_(size)(TH_STATE const THStorage* self);
TH_REAL* THStorage_(data)(TH_STATE const THStorage* self);
TH_REAL THStorage_(get)(TH_STATE const THStorage* self, ptrdiff_t index);
void THStorage_(set)(TH_STATE THStorage* self, ptrdiff_t index, TH_REAL value);
void THStorage_(fill)(TH_STATE THStorage* self, TH_REAL value);

/* ---- Lifetime and properties ----------------------------------------------------------------- */

THTensor* THTensor_(new)(TH_ONLY_STATE);
THTensor* THTensor_(newWithTensor)(TH_STATE THTensor* source);
/* As setStorage. */
THTensor* THTensor_(newWithStorage)(TH_STATE THStorage* storage, ptrdiff_t offset,
                                    THLongStorage* size, THLongStorage* stride);
THTensor* THTensor_(newWithSize)(TH_STATE THLongStorage* size, THLongStorage* stride);
THTensor* THTensor_(newWithSize1d)(TH_STATE long size0);
THTensor* THTensor_(newWithSize2d)(TH_STATE long size0, long size1);
THTensor* THTensor_(newWithSize3d)(TH_STATE long size0, long size1, long size2);
THTensor* THTensor_(newWithSize4d)(TH_STATE long size0, long size1, long size2, long size3);
THTensor* THTensor_(newClone)(TH_STATE THTensor* source);
/* source itself, retained, if it is contiguous; else a clone. */
THTensor* THTensor_(newContiguous)(TH_STATE THTensor* source);
void THTensor_(retain)(TH_STATE THTensor* self);
void THTensor_(free)(TH_STATE THTensor* self);

THStorage* THTensor_(storage)(TH_STATE const THTensor* self);
ptrdiff_t THTensor_(storageOffset)(TH_STATE const THTensor* self);
/* NULL without a storage. On OpenCL it is no address. */
TH_REAL* THTensor_(data)(TH_STATE const THTensor* self);
/* 0 for any empty tensor. */
int THTensor_(nDimension)(TH_STATE const THTensor* self);
long THTensor_(size)(TH_STATE const THTensor* self, int dimension);
long THTensor_(stride)(TH_STATE const THTensor* self, int dimension);
THLongStorage* THTensor_(newSizeOf)(TH_STATE THTensor* self);
THLongStorage* THTensor_(newStrideOf)(TH_STATE THTensor* self);
ptrdiff_t THTensor_(nElement)(TH_STATE const THTensor* self);
int THTensor_(isContiguous)(TH_STATE const THTensor* self);
int THTensor_(isSameSizeAs)(TH_STATE const THTensor* self, const THTensor* other);

/* ---- Resizing and views ---------------------------------------------------------------------- */

/* The sizes end before the first that is not positive. If they, and each stride that is not
 * negative, are the present ones, nothing changes. Otherwise strides that are missing or negative
 * become row-major, the offset stays, and the storage grows if it must, keeping its contents. */
void THTensor_(resize)(TH_STATE THTensor* self, THLongStorage* size, THLongStorage* stride);
void THTensor_(resizeAs)(TH_STATE THTensor* self, THTensor* source);
void THTensor_(resize1d)(TH_STATE THTensor* self, long size0);
void THTensor_(resize2d)(TH_STATE THTensor* self, long size0, long size1);
void THTensor_(resize3d)(TH_STATE THTensor* self, long size0, long size1, long size2);
void THTensor_(resize4d)(TH_STATE THTensor* self, long size0, long size1, long size2, long size3);

void THTensor_(set)(TH_STATE THTensor* self, THTensor* source);
/* storage grows if it must. NULL gives a new storage, an empty tensor, or row-major strides. A
 * stride of 0 expands a dimension. */
void THTensor_(setStorage)(TH_STATE THTensor* self, THStorage* storage, ptrdiff_t offset,
                           THLongStorage* size, THLongStorage* stride);
/* self becomes a view of source, or of itself where source is NULL. */
void THTensor_(narrow)(TH_STATE THTensor* self, THTensor* source, int dimension, long first,
                       long size);
void THTensor_(select)(TH_STATE THTensor* self, THTensor* source, int dimension, long index);
void THTensor_(transpose)(TH_STATE THTensor* self, THTensor* source, int dimension1,
                          int dimension2);
THTensor* THTensor_(newNarrow)(TH_STATE THTensor* source, int dimension, long first, long size);
THTensor* THTensor_(newSelect)(TH_STATE THTensor* source, int dimension, long index);
THTensor* THTensor_(newTranspose)(TH_STATE THTensor* source, int dimension1, int dimension2);
/* source must be contiguous. One size may be -1, for whatever is left. */
THTensor* THTensor_(newView)(TH_STATE THTensor* source, THLongStorage* size);

/* ---- Elements -------------------------------------------------------------------------------- */

TH_REAL THTensor_(get1d)(TH_STATE const THTensor* self, long i0);
TH_REAL THTensor_(get2d)(TH_STATE const THTensor* self, long i0, long i1);
TH_REAL THTensor_(get3d)(TH_STATE const THTensor* self, long i0, long i1, long i2);
TH_REAL THTensor_(get4d)(TH_STATE const THTensor* self, long i0, long i1, long i2, long i3);
void THTensor_(set1d)(TH_STATE THTensor* self, long i0, TH_REAL value);
void THTensor_(set2d)(TH_STATE THTensor* self, long i0, long i1, TH_REAL value);
void THTensor_(set3d)(TH_STATE THTensor* self, long i0, long i1, long i2, TH_REAL value);
void THTensor_(set4d)(TH_STATE THTensor* self, long i0, long i1, long i2, long i3, TH_REAL value);
void THTensor_(fill)(TH_STATE THTensor* self, TH_REAL value);
void THTensor_(zero)(TH_STATE THTensor* self);

/* ---- Copies ---------------------------------------------------------------------------------- */

/* They never resize: the counts must be equal, and elements pair up in row-major order. They may
 * cross devices, and are done with host memory on return. Complex to real is an error. */
void THTensor_(copy)(TH_STATE THTensor* self, THTensor* source);
void THTensor_(copyByte)(TH_STATE THTensor* self, THByteTensor* source);
void THTensor_(copyChar)(TH_STATE THTensor* self, THCharTensor* source);
void THTensor_(copyShort)(TH_STATE THTensor* self, THShortTensor* source);
void THTensor_(copyInt)(TH_STATE THTensor* self, THIntTensor* source);
void THTensor_(copyLong)(TH_STATE THTensor* self, THLongTensor* source);
void THTensor_(copyFloat)(TH_STATE THTensor* self, THFloatTensor* source);
void THTensor_(copyDouble)(TH_STATE THTensor* self, THDoubleTensor* source);
void THTensor_(copyZFloat)(TH_STATE THTensor* self, THZFloatTensor* source);
/* The state is that of self, or of source where self is on the host. */
void THTensor_(copyCuda)(TH_STATE_OR(THCState), THTensor* self, THCudaTensor* source);
void THTensor_(copyCudaHalf)(TH_STATE_OR(THCState), THTensor* self, THCudaHalfTensor* source);
void THTensor_(copyCudaDouble)(TH_STATE_OR(THCState), THTensor* self, THCudaDoubleTensor* source);
void THTensor_(copyZCuda)(TH_STATE_OR(THCState), THTensor* self, THZCudaTensor* source);
void THTensor_(copyCl)(TH_STATE_OR(THClState), THTensor* self, THClTensor* source);

/* ---- Arithmetic, for the floating-point and complex types ------------------------------------ */

#ifdef TH_SUM
/* self is resized like the first input, and may be any of them. Counts must be equal. */
void THTensor_(add)(TH_STATE THTensor* self, THTensor* a, TH_REAL value);
void THTensor_(mul)(TH_STATE THTensor* self, THTensor* a, TH_REAL value);
/* A value of 0 is an error. */
void THTensor_(div)(TH_STATE THTensor* self, THTensor* a, TH_REAL value);
/* a + value * b */
void THTensor_(cadd)(TH_STATE THTensor* self, THTensor* a, TH_REAL value, THTensor* b);
void THTensor_(cmul)(TH_STATE THTensor* self, THTensor* a, THTensor* b);
void THTensor_(cdiv)(TH_STATE THTensor* self, THTensor* a, THTensor* b);
void THTensor_(cpow)(TH_STATE THTensor* self, THTensor* a, THTensor* b);
void THTensor_(pow)(TH_STATE THTensor* self, THTensor* a, TH_REAL value);
/* t + value * a * b, and t + value * a / b */
void THTensor_(addcmul)(TH_STATE THTensor* self, THTensor* t, TH_REAL value, THTensor* a,
                        THTensor* b);
void THTensor_(addcdiv)(TH_STATE THTensor* self, THTensor* t, TH_REAL value, THTensor* a,
                        THTensor* b);
/* self is resized like a, with a size of 1 along dimension. */
void THTensor_(sum)(TH_STATE THTensor* self, THTensor* a, long dimension);
TH_SUM THTensor_(sumall)(TH_STATE THTensor* a);
/* The sum of conj(a) * b. */
TH_SUM THTensor_(dot)(TH_STATE THTensor* a, THTensor* b);
TH_NORM THTensor_(normall)(TH_STATE THTensor* a, TH_ORDER p);
#endif

/* ---- More arithmetic, for the real floating-point types -------------------------------------- */

#if defined(TH_SUM) && !defined(TH_IS_COMPLEX)
void THTensor_(abs)(TH_STATE THTensor* self, THTensor* a);
void THTensor_(sign)(TH_STATE THTensor* self, THTensor* a);
void THTensor_(tanh)(TH_STATE THTensor* self, THTensor* a);
void THTensor_(sigmoid)(TH_STATE THTensor* self, THTensor* a);
/* Sets each element to 1 with the probability p, and else to 0. A seed gives the same elements on
 * every device. */
void THTensor_(laminaBernoulli)(TH_STATE THTensor* self, long seed, double p);

/* a must not be empty. Any NaN is the extreme. */
TH_SUM THTensor_(meanall)(TH_STATE THTensor* a);
TH_SUM THTensor_(maxall)(TH_STATE THTensor* a);
TH_SUM THTensor_(minall)(TH_STATE THTensor* a);
/* Results are resized as by sum. indices, of the same type, counts from 1 as in Lua. */
void THTensor_(mean)(TH_STATE THTensor* self, THTensor* a, long dimension);
void THTensor_(max)(TH_STATE THTensor* self, THTensor* indices, THTensor* a, long dimension);
void THTensor_(min)(TH_STATE THTensor* self, THTensor* indices, THTensor* a, long dimension);

/* beta * t + alpha * (the product of two matrices, of a matrix and a vector, or the outer product
 * of two vectors). With a beta of 0, t is not read and may be NULL. */
void THTensor_(addmm)(TH_STATE THTensor* self, TH_REAL beta, THTensor* t, TH_REAL alpha,
                      THTensor* a, THTensor* b);
void THTensor_(addmv)(TH_STATE THTensor* self, TH_REAL beta, THTensor* t, TH_REAL alpha,
                      THTensor* a, THTensor* b);
void THTensor_(addr)(TH_STATE THTensor* self, TH_REAL beta, THTensor* t, TH_REAL alpha, THTensor* a,
                     THTensor* b);
#endif

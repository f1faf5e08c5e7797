// What both methods of normalisation do with one block of the tensors that are as large as x.
#pragma once

#include "cpu/elementwise/kernel.hpp"
#include "cpu/lib/method.hpp"
#include "cpu/lib/number_transfer.hpp"
#include "cpu/lib/tiling.hpp"
#include "cpu/norm/kernel.hpp"
#include "ops/norm.hpp"

namespace lamina::cpu {

// Batch, instance and group norm; and layer and RMS norm.
MethodPointer norm_by_channels(const ops::Norm& problem, Isa isa);
MethodPointer norm_by_rows(const ops::Norm& problem, Isa isa);

template <class T>
class NormMethod : public Method {
 protected:
  static constexpr int64_t block_elements = 8192;

  NormMethod(const ops::Norm& problem, Isa isa)
      : Method(isa, streaming_cycles(isa, problem.x.bytes() * (problem.training ? 3 : 2))),
        p_(problem),
        transfer_(isa),
        kernels_(kernels_for<NormKernels<T>>(isa)),
        streams_(isa, NumberTransfer<T>::in_place),
        elementwise_(kernels_for<ElementwiseKernels<T>>(isa)) {}

  // A tile of a call, as one worker sees it.
  struct Job {
    const Call& call;
    Tile tile;
    int worker;
  };

  void reserve_buffers(int64_t elements) {
    for (Scratch<T>& buffer : buffers_) buffer = reserve_per_worker<T>(elements);
  }

  // Adds x to a block that has only its terms.
  NormBlock<T> read_x(const Job& job, NormBlock<T> block) const {
    block.rows = job.tile.size(row_axis_);
    block.columns = job.tile.size(column_axis_);
    block.x = input(job, p_.x, x_buffer);
    return block;
  }

  // Also adds dy and the activation, or g if it is wanted or the kernels cannot work it out.
  NormBlock<T> read_for_backward(const Job& job, const NormBlock<T>& terms) const {
    NormBlock<T> block = read_x(job, terms);
    block.dy = input(job, p_.dy, dy_buffer);
    if (!p_.activation) return block;
    if (p_.recomputes_gate() && !p_.residual && !p_.dresidual && !p_.by_rows()) {
      block.activation = p_.activation;
      return block;
    }
    const Numbers<T> z = p_.mask           ? read_mask(job)
                         : p_.saved_output ? input(job, p_.saved_output, extra_buffer)
                                           : find_z(job, block);
    const Numbers<T> g{buffer(job, gated_buffer), block.columns, 1};
    map(LAMINA_BACKWARD + p_.activation.function, block, block.dy, z, g);
    block.dy = g;
    return block;
  }

  // block is from read_x.
  void write_y(const Job& job, NormBlock<T> block) const {
    if (p_.mask || (p_.by_rows() && p_.activation)) {
      const Numbers<T> z = find_z(job, block);
      if (p_.mask) write_mask(job, z);
      return write_output(job, p_.output,
                          [&](Numbers<T> y) { map(p_.activation.function, block, z, z, y); });
    }
    block.residual = input(job, p_.residual, extra_buffer);
    block.activation = p_.activation;
    write_output(job, p_.output, [&](Numbers<T> y) { kernels_.normalise(block, y); });
  }

  // block is from read_for_backward.
  void write_gradients(const Job& job, const NormBlock<T>& block, const T* slope,
                       const T* offset) const {
    write_output(job, p_.dresidual,
                 [&](Numbers<T> g) { map(LAMINA_COPY, block, block.dy, {}, g); });
    write_output(job, p_.output,
                 [&](Numbers<T> dx) { kernels_.differentiate(block, slope, offset, dx); });
  }

  // For tensors of the shape (c).
  void read_vector(const Call& call, const Operand& from, T otherwise, T* to) const {
    if (!from) return void(std::fill_n(to, p_.channels(), otherwise));
    transfer_.read(place_in(call, from, 0), {{p_.channels(), from.strides[0], 1}}, to);
  }
  void write_vector(const Call& call, T* from, const Operand& to, Scale scale) const {
    if (to)
      transfer_.write(from, {{p_.channels(), to.strides[0], 1}}, place_in(call, to, 0), scale);
  }

  ops::Norm p_;
  Transfer<T> transfer_;
  NormKernels<T> kernels_;
  int row_axis_ = no_axis;
  int column_axis_ = no_axis;

 private:
  enum Buffer { x_buffer, dy_buffer, extra_buffer, gated_buffer, output_buffer, buffer_count };

  T* buffer(const Job& job, Buffer which) const { return buffers_[which].in(job.call, job.worker); }
  Block block_of(const Job& job, const Operand& operand) const {
    return job.tile.block_of(job.call, operand, row_axis_, column_axis_);
  }
  Numbers<T> input(const Job& job, const Operand& operand, Buffer which) const {
    return operand ? streams_.input(block_of(job, operand), buffer(job, which)) : Numbers<T>{};
  }

  template <class Compute>
  void write_output(const Job& job, const Operand& output, const Compute& compute) const {
    if (!output) return;
    const Block target = block_of(job, output);
    const Numbers<T> result =
        streams_.output(target, buffer(job, output_buffer), scale_of(job.call));
    compute(result);
    streams_.commit(result, target, scale_of(job.call));
  }

  // The activation's input, packed. block has no activation.
  Numbers<T> find_z(const Job& job, NormBlock<T> block) const {
    const Numbers<T> z{buffer(job, gated_buffer), block.columns, 1};
    block.residual = input(job, p_.residual, extra_buffer);
    kernels_.normalise(block, z);
    return z;
  }

  // result = function(a, b), on matrices of the block's size.
  void map(lamina_function function, const NormBlock<T>& block, Numbers<T> a, Numbers<T> b,
           Numbers<T> result) const {
    const auto parameter = static_cast<T>(p_.activation.parameter);
    elementwise_.apply(function, {block.rows, block.columns, {a, b}, result, parameter, 0});
  }

  // Where there is a mask, a block's columns are channels, in whole bytes.
  Block mask_block(Job job) const {
    Range& channels = job.tile.ranges[column_axis_];
    channels = {channels.begin / 8, channels.end / 8};
    return block_of(job, p_.mask);
  }

  void write_mask(const Job& job, Numbers<T> z) const {
    const Block bytes = mask_block(job);
    T* const packed = buffer(job, output_buffer);
    kernels_.pack_gates(z.data, bytes.rows * bytes.columns, p_.activation.function, packed);
    transfer_.write({packed, bytes.columns}, bytes, unscaled);
  }

  // Inputs of the activation that have the mask's gates.
  Numbers<T> read_mask(const Job& job) const {
    const Block bytes = mask_block(job);
    transfer_.read(bytes, {buffer(job, output_buffer), bytes.columns});
    kernels_.unpack_gates(buffer(job, output_buffer), bytes.rows * bytes.columns,
                          buffer(job, extra_buffer));
    return {buffer(job, extra_buffer), 8 * bytes.columns, 1};
  }

  NumberTransfer<T> streams_;
  ElementwiseKernels<T> elementwise_;
  std::array<Scratch<T>, buffer_count> buffers_;
};

}  // namespace lamina::cpu

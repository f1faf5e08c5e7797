// What both methods of normalisation do with one block of the tensors that are as large as x.
#pragma once

#include "cpu/lib/method.hpp"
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
        kernels_(kernels_for<NormKernels<T>>(isa)) {}

  // A tile of a call, as one worker sees it.
  struct Job {
    const Call& call;
    Tile tile;
    int worker;
  };

  void reserve_buffers(int64_t elements) {
    for (Scratch<T>& buffer : buffers_) buffer = reserve_per_worker<T>(elements);
  }

  NormBlock<T> read_x(const Job& job) const {
    return {job.tile.size(row_axis_), job.tile.size(column_axis_), input(job, p_.x, x_buffer)};
  }

  // The block with dy, after the activation's derivative. line gives the activation's input.
  NormBlock<T> with_gradient(const Job& job, NormBlock<T> block, NormLine<T> line) const {
    block.dy = input(job, p_.dy, dy_buffer);
    if (!p_.activation) return block;
    NormBlock<T> gating = block;
    if (p_.recomputes_gate()) {
      gating.residual = input(job, p_.residual, extra_buffer);
    } else {
      gating.x = p_.mask ? read_mask(job) : input(job, p_.saved_output, extra_buffer);
      line = {.centre = {nullptr, line.centre.per}};
    }
    block.dy = {buffer(job, gated_buffer), block.columns};
    kernels_.gate(gating, line, p_.activation, block.dy);
    return block;
  }

  void write_y(const Job& job, NormBlock<T> block, const NormLine<T>& line) const {
    block.residual = input(job, p_.residual, extra_buffer);
    write_output(job, [&](Matrix<T> y) { kernels_.normalise(block, line, p_.activation, y); });
    if (!p_.mask) return;
    T* const inputs = buffer(job, gated_buffer);
    T* const bytes = buffer(job, output_buffer);
    kernels_.normalise(block, line, {}, {inputs, block.columns});
    kernels_.pack_gates(inputs, block.rows * block.columns / 8, p_.activation, bytes);
    transfer_.write({bytes, block.columns / 8}, mask_block(job), unscaled);
  }

  // block is from with_gradient.
  void write_gradients(const Job& job, const NormBlock<T>& block, const NormLine<T>& line,
                       Term<T> gain) const {
    write_output(job, [&](Matrix<T> dx) { kernels_.differentiate(block, line, gain, dx); });
    if (p_.dresidual) transfer_.write(block.dy, block_of(job, p_.dresidual), scale_of(job.call));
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
  Matrix<T> input(const Job& job, const Operand& operand, Buffer which) const {
    return operand ? transfer_.input(block_of(job, operand), buffer(job, which)) : Matrix<T>{};
  }

  template <class Compute>
  void write_output(const Job& job, const Compute& compute) const {
    if (!p_.output) return;
    const Block target = block_of(job, p_.output);
    const Matrix<T> result =
        transfer_.output(target, buffer(job, output_buffer), scale_of(job.call));
    compute(result);
    transfer_.commit(result, target, scale_of(job.call));
  }

  // Where there is a mask, a block's columns are channels, in whole bytes.
  Block mask_block(Job job) const {
    Range& channels = job.tile.ranges[column_axis_];
    channels = {channels.begin / 8, channels.end / 8};
    return block_of(job, p_.mask);
  }

  // Inputs of the activation that have the mask's gates.
  Matrix<T> read_mask(const Job& job) const {
    const Block bytes = mask_block(job);
    transfer_.read(bytes, {buffer(job, output_buffer), bytes.columns});
    kernels_.unpack_gates(buffer(job, output_buffer), bytes.rows * bytes.columns,
                          buffer(job, extra_buffer));
    return {buffer(job, extra_buffer), 8 * bytes.columns};
  }

  std::array<Scratch<T>, buffer_count> buffers_;
};

}  // namespace lamina::cpu

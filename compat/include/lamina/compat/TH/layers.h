/* nn's layers in float32. For Cl, THNN_(Abs_updateOutput)(TH_STATE THTensor* input, ...) reads
 * THNN_ClAbs_updateOutput(THClState* state, THClTensor* input, ...), and likewise for Cuda.
 *
 * An image is (c, h, w) or (n, c, h, w). Any tensor may be strided. Results are resized and
 * overwritten, except the gradients of parameters. Arguments that are not read may be NULL. */

/* Operands need only have one count. The gradient of Abs at 0 is gradOutput. */
void THNN_(Abs_updateOutput)(TH_STATE THTensor* input, THTensor* output);
void THNN_(Abs_updateGradInput)(TH_STATE THTensor* input, THTensor* gradOutput,
                                THTensor* gradInput);
/* inplace overwrites input, or gradOutput, and makes the result a view of it. */
void THNN_(ELU_updateOutput)(TH_STATE THTensor* input, THTensor* output, float alpha, bool inplace);
void THNN_(ELU_updateGradInput)(TH_STATE THTensor* input, THTensor* gradOutput, THTensor* gradInput,
                                THTensor* output, float alpha, bool inplace);
void THNN_(Tanh_updateOutput)(TH_STATE THTensor* input, THTensor* output);
void THNN_(Tanh_updateGradInput)(TH_STATE THTensor* input, THTensor* gradOutput,
                                 THTensor* gradInput, THTensor* output);
/* The gradient reads input, and not output. */
void THNN_(Sigmoid_updateOutput)(TH_STATE THTensor* input, THTensor* output);
void THNN_(Sigmoid_updateGradInput)(TH_STATE THTensor* input, THTensor* gradOutput,
                                    THTensor* gradInput, THTensor* output);
void THNN_(LeakyReLU_updateOutput)(TH_STATE THTensor* input, THTensor* output, float negval,
                                   bool inplace);
void THNN_(LeakyReLU_updateGradInput)(TH_STATE THTensor* input, THTensor* gradOutput,
                                      THTensor* gradInput, float negval, bool inplace);
/* val where input <= threshold, and else input, even if that is NaN. ReLU has 0 for both. */
void THNN_(Threshold_updateOutput)(TH_STATE THTensor* input, THTensor* output, float threshold,
                                   float val, bool inplace);
void THNN_(Threshold_updateGradInput)(TH_STATE THTensor* input, THTensor* gradOutput,
                                      THTensor* gradInput, float threshold, float val,
                                      bool inplace);

/* weight is (outputs, c * kH * kW) or (outputs, c, kH, kW). bias and gradBias may be NULL. columns
 * and ones are not used. */
void THNN_(SpatialConvolutionMM_updateOutput)(TH_STATE THTensor* input, THTensor* output,
                                              THTensor* weight, THTensor* bias, THTensor* columns,
                                              THTensor* ones, int kW, int kH, int dW, int dH,
                                              int padW, int padH);
void THNN_(SpatialConvolutionMM_updateGradInput)(TH_STATE THTensor* input, THTensor* gradOutput,
                                                 THTensor* gradInput, THTensor* weight,
                                                 THTensor* bias, THTensor* columns, THTensor* ones,
                                                 int kW, int kH, int dW, int dH, int padW,
                                                 int padH);
/* Adds scale times the gradients. */
void THNN_(SpatialConvolutionMM_accGradParameters)(TH_STATE THTensor* input, THTensor* gradOutput,
                                                   THTensor* gradWeight, THTensor* gradBias,
                                                   THTensor* columns, THTensor* ones, int kW,
                                                   int kH, int dW, int dH, int padW, int padH,
                                                   float scale);

void THNN_(SpatialAveragePooling_updateOutput)(TH_STATE THTensor* input, THTensor* output, int kW,
                                               int kH, int dW, int dH, int padW, int padH,
                                               bool ceil_mode, bool count_include_pad);
void THNN_(SpatialAveragePooling_updateGradInput)(TH_STATE THTensor* input, THTensor* gradOutput,
                                                  THTensor* gradInput, int kW, int kH, int dW,
                                                  int dH, int padW, int padH, bool ceil_mode,
                                                  bool count_include_pad);
/* The first maximum wins and NaN never does. indices has 4 dimensions, and holds 1 + the winner's
 * place in its plane, or 0 for none. */
void THNN_(SpatialMaxPooling_updateOutput)(TH_STATE THTensor* input, THTensor* output,
                                           THTensor* indices, int kW, int kH, int dW, int dH,
                                           int padW, int padH, bool ceil_mode);
void THNN_(SpatialMaxPooling_updateGradInput)(TH_STATE THTensor* input, THTensor* gradOutput,
                                              THTensor* gradInput, THTensor* indices, int kW,
                                              int kH, int dW, int dH, int padW, int padH,
                                              bool ceil_mode);

/* Along dimension 0 of 1 or 3, and dimension 1 of 2 or 4. */
void THNN_(SoftMax_updateOutput)(TH_STATE THTensor* input, THTensor* output);
void THNN_(SoftMax_updateGradInput)(TH_STATE THTensor* input, THTensor* gradOutput,
                                    THTensor* gradInput, THTensor* output);
void THNN_(LogSoftMax_updateOutput)(TH_STATE THTensor* input, THTensor* output);
void THNN_(LogSoftMax_updateGradInput)(TH_STATE THTensor* input, THTensor* gradOutput,
                                       THTensor* gradInput, THTensor* output);

void THNN_(SpatialUpSamplingNearest_updateOutput)(TH_STATE THTensor* input, THTensor* output,
                                                  int scale_factor);
void THNN_(SpatialUpSamplingNearest_updateGradInput)(TH_STATE THTensor* input, THTensor* gradOutput,
                                                     THTensor* gradInput, int scale_factor);

/* scale = k + alpha / size * (sum of squares over size channels); output = input * scale^-beta. An
 * even window reaches further towards the higher channels. The gradient reads the scale and the
 * output of the forward pass. */
void THNN_(SpatialCrossMapLRN_updateOutput)(TH_STATE THTensor* input, THTensor* output,
                                            THTensor* scale, int size, float alpha, float beta,
                                            float k);
void THNN_(SpatialCrossMapLRN_updateGradInput)(TH_STATE THTensor* input, THTensor* gradOutput,
                                               THTensor* gradInput, THTensor* scale,
                                               THTensor* output, int size, float alpha, float beta,
                                               float k);

/* input is (n, c, ...). weight and bias may be NULL. Training updates the running statistics, and
 * saves the batch's mean and 1 / sqrt(variance + eps) for the gradient. */
void THNN_(BatchNormalization_updateOutput)(TH_STATE THTensor* input, THTensor* output,
                                            THTensor* weight, THTensor* bias,
                                            THTensor* running_mean, THTensor* running_var,
                                            THTensor* save_mean, THTensor* save_std, bool train,
                                            double momentum, double eps);
/* Adds scale times their gradients to gradWeight and gradBias. They and gradInput may be NULL. */
void THNN_(BatchNormalization_backward)(TH_STATE THTensor* input, THTensor* gradOutput,
                                        THTensor* gradInput, THTensor* gradWeight,
                                        THTensor* gradBias, THTensor* weight,
                                        THTensor* running_mean, THTensor* running_var,
                                        THTensor* save_mean, THTensor* save_std, bool train,
                                        double scale, double eps);

/* input is (classes) or (n, classes). target counts from 1, and is on the host so that a bad class
 * can be an error. weights may be NULL. output and total_weight get one element. */
void THNN_(ClassNLLCriterion_updateOutput)(TH_STATE THTensor* input, THLongTensor* target,
                                           THTensor* output, bool sizeAverage, THTensor* weights,
                                           THTensor* total_weight, long ignore_index);
void THNN_(ClassNLLCriterion_updateGradInput)(TH_STATE THTensor* input, THLongTensor* target,
                                              THTensor* gradInput, bool sizeAverage,
                                              THTensor* weights, THTensor* total_weight,
                                              long ignore_index);
void THNN_(MSECriterion_updateOutput)(TH_STATE THTensor* input, THTensor* target, THTensor* output,
                                      bool sizeAverage);
void THNN_(MSECriterion_updateGradInput)(TH_STATE THTensor* input, THTensor* target,
                                         THTensor* gradInput, bool sizeAverage);

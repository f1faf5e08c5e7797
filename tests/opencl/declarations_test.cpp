// Holds the library's own OpenCL declarations to the Khronos headers.
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <gtest/gtest.h>

#include "device/opencl/api.hpp"

namespace lamina::opencl {
namespace {

TEST(OpenClDeclarations, ConstantsHaveTheStandardsValues) {
#define EXPECT_STANDARD(name, standard_name, value) \
  EXPECT_EQ(name, standard_name) << #standard_name;
  LAMINA_OPENCL_STATUSES(EXPECT_STANDARD)
  LAMINA_OPENCL_CONSTANTS(EXPECT_STANDARD)
#undef EXPECT_STANDARD
}

TEST(OpenClDeclarations, FunctionsHaveTheStandardsTypes) {
#define EXPECT_STANDARD(name, ...) \
  EXPECT_TRUE((std::is_same_v<decltype(Api::name), decltype(&::name)>)) << #name;
  LAMINA_OPENCL_FUNCTIONS(EXPECT_STANDARD)
#undef EXPECT_STANDARD
}

}  // namespace
}  // namespace lamina::opencl

-- In this folder: luarocks make. In the root of a checkout: luarocks make lua/lamina-scm-1.rockspec
rockspec_format = '3.0'
package = 'lamina'
version = 'scm-1'
source = {url = 'file://.'}
description = {
  summary = "Torch7's tensors, ccn2, clnn's layers and complex FFTs for LuaJIT, on CPU, CUDA and OpenCL",
  license = 'Apache-2.0',
}
supported_platforms = {'linux'}
-- It runs only under LuaJIT, which shares its tree of rocks with Lua 5.1.
dependencies = {'lua == 5.1'}
-- LAMINA_BUILD_DIR, in the environment, names a CMake build folder to reuse.
local setup = 'if [ -f lamina-scm-1.rockspec ]; then cd ..; fi; '
  .. 'folder="${LAMINA_BUILD_DIR:-build-rock}"; '
build = {
  type = 'command',
  build_command = setup .. 'cmake -S . -B "$folder" -DLAMINA_BUILD_COMPAT=ON -DLAMINA_BUILD_LUA=ON && '
    .. 'cmake --build "$folder" --parallel `nproc` --target lua_package',
  install_command = setup .. 'cmake --install "$folder" --component rock --prefix "$(PREFIX)"',
  copy_directories = {},
}

/* The module lamina.native: the two things that LuaJIT's FFI cannot do. */
#define _GNU_SOURCE /* NOLINT: for dladdr */
#include <dlfcn.h>
#include <lamina/compat/TH.h>

/* The interpreter supplies these, so building needs no Lua headers. Lua 5.1's ABI is frozen. */
typedef struct lua_State lua_State;
void* lua_newuserdata(lua_State* state, size_t size);
void lua_createtable(lua_State* state, int array_size, int hash_size);
void lua_pushcclosure(lua_State* state, int (*function)(lua_State*), int upvalues);
void lua_pushstring(lua_State* state, const char* text);
void lua_pushvalue(lua_State* state, int index);
void lua_setfield(lua_State* state, int index, const char* key);
int lua_setmetatable(lua_State* state, int index);
void luaL_checktype(lua_State* state, int argument, int type);
enum { LUA_TTABLE = 5 };

/* new_box(metatable): a userdata that holds one null pointer. Code written for Torch7 reads a
 * tensor's struct through the first word of its userdata, which newproxy's would not have. */
static int new_box(lua_State* state) {
  luaL_checktype(state, 1, LUA_TTABLE);
  *(void**)lua_newuserdata(state, sizeof(void*)) = NULL;
  lua_pushvalue(state, 1);
  lua_setmetatable(state, -2);
  return 1;
}

__attribute__((visibility("default"))) int luaopen_lamina_native(lua_State* state) {
  lua_createtable(state, 0, 2);
  lua_pushcclosure(state, new_box, 0);
  lua_setfield(state, -2, "new_box");

  /* Where the loader found the tensor runtime, by a name that Torch7's libTH lacks. The other
   * libraries lie beside it. */
  Dl_info runtime = {0};
  dladdr((void*)THCState_laminaDevice, &runtime);
  lua_pushstring(state, runtime.dli_fname);
  lua_setfield(state, -2, "runtime_path");
  return 1;
}

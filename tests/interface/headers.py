"""The promises of the C and C++ headers, as libclang reads them."""

import functools
import subprocess

from clang.cindex import AccessSpecifier, CursorKind, Diagnostic, Index, TranslationUnit

from .record import split_list

STRUCTS = {CursorKind.STRUCT_DECL, CursorKind.CLASS_DECL, CursorKind.CLASS_TEMPLATE}
SCOPES = {CursorKind.NAMESPACE, CursorKind.LINKAGE_SPEC}
FUNCTIONS = {
    CursorKind.FUNCTION_DECL,
    CursorKind.FUNCTION_TEMPLATE,
    CursorKind.CXX_METHOD,
    CursorKind.CONSTRUCTOR,
    CursorKind.CONVERSION_FUNCTION,
}
HIDDEN = {AccessSpecifier.PRIVATE, AccessSpecifier.PROTECTED}


def _parse(root, headers, folder, *flags):
    """The outermost declarations and macros that the headers under folder hold."""
    # libclang comes without a compiler's own headers, such as stddef.h.
    builtin = subprocess.check_output(["cc", "-print-file-name=include"], text=True).strip()
    folders = [f"-I{root}/include", f"-I{root}/compat/include", f"-isystem{builtin}"]
    unit = Index.create().parse(
        "all.cpp",
        ["-std=c++20", "-ferror-limit=0", *folders, *flags],
        [("all.cpp", "".join(f"#include <lamina/{header}>\n" for header in headers))],
        TranslationUnit.PARSE_SKIP_FUNCTION_BODIES
        | TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD,
    )
    # A standard library that is newer than libclang may have parts that it cannot read.
    for one in unit.diagnostics:
        limit = Diagnostic.Fatal if one.location.is_in_system_header else Diagnostic.Error
        assert one.severity < limit, str(one)
    ours = f"{root}/{folder}/"
    return [one for one in unit.cursor.get_children() if str(one.location.file).startswith(ours)]


def _text(cursor):
    return "".join(token.spelling for token in cursor.get_tokens())


def _children(cursor, kind):
    return [child for child in cursor.get_children() if child.kind == kind]


def _constants(enumeration):
    constants = _children(enumeration, CursorKind.ENUM_CONSTANT_DECL)
    return [f"{one.spelling} = {one.enum_value}" for one in constants]


# ---- The ABI. Types are spelt without their aliases, as the machine sees them.


@functools.cache
def _exports(library):
    command = ["nm", "--dynamic", "--defined-only", "--just-symbols", library]
    return set(subprocess.check_output(command, text=True).split())


def _bare(kind):
    return kind.get_canonical().spelling


def _prototype(function):
    kind = function.type.get_canonical()
    parameters = [*map(_bare, kind.argument_types()), *["..."] * kind.is_function_variadic()]
    return f"{function.spelling}({', '.join(parameters)}) -> {_bare(function.result_type)}"


def _layout(struct, macros):
    name, fields = struct.spelling, _children(struct, CursorKind.FIELD_DECL)
    # A struct that states its size may grow.
    if fields[0].spelling != "struct_size":
        yield f"{name} has {struct.type.get_size()} bytes"
    defaults = [""] * len(fields)
    if macro := macros.get(f"{name.upper()}_INIT"):
        values = split_list(_text(macro).removeprefix(macro.spelling)[1:-1])
        defaults = [f", initially {value}" for value in values]
    for field, default in zip(fields, defaults, strict=True):
        if field.spelling != "reserved":
            offset = field.get_field_offsetof() // 8
            yield f"{name}.{field.spelling}: {_bare(field.type)} at {offset}{default}"


def _abi(cursors, libraries):
    macros = {one.spelling: one for one in cursors if one.kind == CursorKind.MACRO_DEFINITION}
    for cursor in cursors:
        if cursor.kind in SCOPES:
            cursors.extend(cursor.get_children())
        elif cursor.kind == CursorKind.FUNCTION_DECL:
            homes = [one.name for one in libraries if cursor.mangled_name in _exports(one)]
            yield from (f"{home} {_prototype(cursor)}" for home in homes)
        elif cursor.kind in STRUCTS and cursor.is_definition():
            yield from _layout(cursor, macros)
        elif cursor.kind == CursorKind.ENUM_DECL:
            yield from _constants(cursor)
        elif cursor.kind == CursorKind.TYPEDEF_DECL:
            yield f"typedef {cursor.spelling}: {_bare(cursor.underlying_typedef_type)}"


def c(root, build):
    return set(_abi(_parse(root, ["lamina.h"], "include"), [build / "lib/liblamina.so"]))


def compat(root, build):
    headers = [f"compat/{path.name}" for path in root.glob("compat/include/lamina/compat/*.h")]
    cursors = _parse(root, headers, "compat")
    cursors += _parse(root, ["compat/hl_cuda_cudnn.h"], "compat", "-DPADDLE_TYPE_DOUBLE")
    return set(_abi(cursors, list(build.glob("lib/*.so"))))


# ---- The C++ wrapper is compiled with its callers, so it promises only what their source sees.


def _declared(variable):
    """Its type, and its default if it has one."""
    _, equals, default = _text(variable).partition("=")
    return variable.type.spelling + equals + default


def _members(scope, prefix):
    for position, field in enumerate(_children(scope, CursorKind.FIELD_DECL)):
        if field.access_specifier not in HIDDEN:
            yield f"{prefix}{field.spelling}, field {position}: {_declared(field)}"
    for member in scope.get_children():
        name = prefix + member.spelling
        if member.access_specifier in HIDDEN or member.spelling == "detail":
            continue
        if member.kind in SCOPES | STRUCTS:
            yield from _members(member, f"{name}::")
        elif member.kind in FUNCTIONS:
            parameters = ", ".join(map(_declared, _children(member, CursorKind.PARM_DECL)))
            const = " const" * member.is_const_method()
            yield f"{name}({parameters}){const} -> {member.result_type.spelling}"
        elif member.kind == CursorKind.ENUM_DECL:
            yield from (f"{name}::{constant}" for constant in _constants(member))
        elif member.kind == CursorKind.TYPE_ALIAS_DECL:
            yield f"using {name}: {member.underlying_typedef_type.spelling}"
        elif member.kind == CursorKind.VAR_DECL:
            yield f"{name}: {_declared(member)}"


def cpp(root, build):
    spaces = [one for one in _parse(root, ["lamina.hpp"], "include") if one.spelling == "lamina"]
    return {line.replace("v1::", "") for space in spaces for line in _members(space, "")}

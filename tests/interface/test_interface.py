"""The build keeps every recorded promise, and the record tells a break from an addition."""

import re
import shutil
import subprocess

import pytest

from . import BUILD, READERS, ROOT, changelog, headers, record, variables


@pytest.mark.parametrize("name", READERS)
def test_the_build_keeps_its_promises(name):
    recorded = record.read(name)
    assert recorded
    broken = record.broken(recorded, READERS[name](ROOT, BUILD))
    assert changelog.unannounced(broken, ROOT) == []


@pytest.mark.parametrize(
    ("promise", "name"),
    [
        ("LAMINA_ABS = 10", "LAMINA_ABS"),
        ("liblamina.so lamina_version() -> const char *", "lamina_version"),
        ("lamina_address.base: void * at 0", "lamina_address.base"),
        ("Candidate::name, field 0: std::string", "Candidate::name"),
        ("class lamina.torch.nn.ReLU is a ReLU", "lamina.torch.nn.ReLU"),
        ("lamina.abs(input, *, out=None)", "lamina.abs"),
        ("lamina tune --layout chwn", "lamina tune --layout chwn"),
    ],
)
def test_only_an_upgrade_step_of_the_newest_release_excuses_a_break(promise, name, tmp_path):
    def is_excused(text):
        (tmp_path / "CHANGELOG.md").write_text(f"# Changes\n\n## Next\n\n{text}")
        return changelog.unannounced([promise], tmp_path) == []

    assert changelog.unannounced([promise], tmp_path) == [promise]
    assert is_excused(f"### Upgrading\n\n- Write `other` for `{name}`.\n")
    assert not is_excused(f"### Upgrading\n\n- `{name}2`, `{name[:-1]}` and `lamina` are gone.\n")
    assert not is_excused(f"### Upgrading\n\nNothing.\n\n### Faster\n\n- `{name}`\n")
    assert not is_excused(f"## 0.1\n\n### Upgrading\n\n- `{name}` is gone.\n")


def test_a_name_that_goes_takes_only_its_members_with_it(tmp_path):
    (tmp_path / "CHANGELOG.md").write_text("## Next\n### Upgrading\n`lamina.Array()` is gone.")
    broken = ["class lamina.Array", "lamina.Array.device", "class lamina.Arrays"]
    assert changelog.unannounced(broken, tmp_path) == ["class lamina.Arrays"]


def test_every_variable_is_in_the_manual():
    manual = (ROOT / "docs/architecture.md").read_text()
    section = manual.partition("\n## Environment\n")[2].partition("\n## ")[0]
    assert variables.environment(ROOT, BUILD) <= set(re.findall(r"`\$?(\w+)", section))


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("src/core/log.cpp", 'environment("LAMINA_OLD")'),
        ("cli/main.cpp", 'app.add_option("--old", old)->envname("LAMINA_OLD")'),
        ("python/lamina/log.py", 'os.environ.get("LAMINA_OLD")'),
        ("python/lamina/log.py", 'os.environ["LAMINA_OLD"]'),
        ("lua/log.lua", "os.getenv('LAMINA_OLD')"),
    ],
)
def test_a_renamed_variable_is_a_break(file, line, tmp_path):
    def read(text):
        (tmp_path / file).write_text(text)
        return variables.environment(tmp_path, BUILD)

    (tmp_path / file).parent.mkdir(parents=True)
    assert record.broken(read(line), read(line.replace("OLD", "NEW"))) == ["LAMINA_OLD"]


@pytest.mark.parametrize(
    "name", ["lamina", "THlamina", "ccn2", "THCLNN", "THZC", "THCUNN", "hl_cudnn"]
)
def test_a_library_has_a_soversion(name):
    command = ["readelf", "--dynamic", BUILD / f"lib/lib{name}.so"]
    section = subprocess.check_output(command, text=True)
    assert re.findall(r"SONAME.*\[(.*)\]", section) == [f"lib{name}.so.0"]


@pytest.mark.parametrize(
    ("new", "is_kept"),
    [
        ("f(x, y=(1, 1), z=None, *, out=None)", True),
        ("f(x, y=(1, 1), *, fast=False, out=None)", True),
        ("f(x, y=(1, 1), out=None)", True),
        ("f(x=0, y=(1, 1), *, out=None, **more)", True),
        ("f(x, y=(1, 2), *, out=None)", False),
        ("f(x, y, *, out=None)", False),
        ("f(input, y=(1, 1), *, out=None)", False),
        ("f(x, z=None, y=(1, 1), *, out=None)", False),
        ("f(x, *, y=(1, 1), out=None)", False),
        ("f(x, y=(1, 1), *, mode, out=None)", False),
        ("f(x, y=(1, 1))", False),
        ("g(x, y=(1, 1), *, out=None)", False),
    ],
)
def test_a_function_may_gain_only_defaults(new, is_kept):
    assert (record.broken({"f(x, y=(1, 1), *, out=None)"}, {new}) == []) == is_kept


FIELD = "  const char* const* operand_names;"
INIT = "NULL, -1, NULL }"


@pytest.mark.parametrize(
    ("edits", "culprit"),
    [
        ({FIELD: f"{FIELD} int more;", INIT: "NULL, -1, NULL, 0 }"}, None),
        ({"LAMINA_INT32 = 7,": "LAMINA_INT32 = 7, LAMINA_MORE = 99,"}, None),
        ({FIELD: f"int more; {FIELD}", INIT: "NULL, -1, 0, NULL }"}, "operand_names"),
        ({INIT: "NULL, 0, NULL }"}, "initially -1"),
        ({"} lamina_workspace;": "int more; } lamina_workspace;"}, "lamina_workspace has"),
        ({"LAMINA_INT32 = 7": "LAMINA_INT32 = 99"}, "LAMINA_INT32"),
        ({"int32_t rank, const": "int64_t rank, const"}, "lamina_tensor_init"),
        ({"lamina_dtype_size(": "lamina_size_of("}, "lamina_dtype_size"),
    ],
)
def test_an_edited_header_breaks_only_what_was_recorded(edits, culprit, tmp_path):
    shutil.copytree(ROOT / "include", tmp_path / "include")
    header = tmp_path / "include/lamina/c/plan.h"
    text = header.read_text()
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    header.write_text(text)
    broken = record.broken(headers.c(ROOT, BUILD), headers.c(tmp_path, BUILD))
    assert [culprit in line for line in broken] == ([True] if culprit else [])

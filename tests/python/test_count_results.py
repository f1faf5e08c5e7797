"""The count that ends `.ci/run`, from the files that CTest and pytest really write."""

import subprocess
import sys

import pytest

from support import ROOT

CASES = """<testsuites><testsuite>
  <testcase classname="Sums" name="Add" status="run"/>
  <testcase classname="Sums" name="Carry" status="run">{}</testcase>
  <testcase classname="Sums" name="DISABLED_Vast" status="notrun"/>
</testsuite></testsuites>"""


def run(*command, folder):
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def count(folder, *steps):
    result = run(sys.executable, ROOT / "scripts/count_results.py", folder, *steps, folder=folder)
    lines = result.stdout.splitlines()
    assert (result.returncode == 0) == lines[-1].endswith(" 0 failed")
    return lines


def ctest(folder, **commands):
    tests = [f"add_test({name} {command})" for name, command in commands.items()]
    tests.append(f"set_tests_properties({' '.join(commands)} PROPERTIES SKIP_RETURN_CODE 77)")
    (folder / "CTestTestfile.cmake").write_text("\n".join(tests))
    run("ctest", "--output-junit", "ctest.xml", folder=folder)


@pytest.fixture
def reports(tmp_path):
    (tmp_path / "cases").mkdir()
    (tmp_path / "pytest.xml").write_text('<testsuite><testcase name="test_one"/></testsuite>')
    return tmp_path


def test_cases_scripts_and_linters_all_count(reports):
    (reports / "cases/sums.xml").write_text(CASES.format(""))
    ctest(reports, sums="true", script="true", lua='sh -c "echo skipped: no Torch7; exit 77"')
    assert count(reports, "test=0", "lint-a=0") == [
        "skipped: left to `make check-release` (1)",
        "skipped: no Torch7 (1)",
        "5 passed, 0 failed",
    ]
    assert count(reports, "test=0", "lint-a=2")[-2:] == [
        "failed: make lint-a",
        "4 passed, 1 failed",
    ]
    assert count(reports, "test=2")[-2:] == ["failed: make test", "4 passed, 1 failed"]


@pytest.mark.parametrize(
    ("report", "command", "culprit"),
    [
        (CASES.format("<failure/>"), "false", "Sums.Carry"),
        (CASES.format(""), "false", "sums"),
        (None, "false", "sums"),
        (None, "./not-built", "sums"),
        (CASES[:50], "false", "sums.xml is missing or cut short"),
    ],
    ids=["a case", "after its cases", "a crash", "no program", "half a report"],
)
def test_a_failure_counts_once(report, command, culprit, reports):
    if report:
        (reports / "cases/sums.xml").write_text(report)
    ctest(reports, sums=command)
    assert [one for one in count(reports, "test=2") if "failed:" in one] == [f"failed: {culprit}"]


def test_pytests_failures_errors_and_skips(reports):
    (reports / "test_a.py").write_text(
        "import pytest\n"
        "def test_passes(): pass\n"
        "def test_fails(): assert False\n"
        "def test_lacks(a_fixture): pass\n"
        "def test_skips(): pytest.skip('needs a GPU')\n"
    )
    run(sys.executable, "-m", "pytest", "--junit-xml", "pytest.xml", folder=reports)
    assert count(reports, "test=2") == [
        "skipped: needs a GPU (1)",
        "failed: ctest.xml is missing or cut short",
        "failed: test_a.test_fails",
        "failed: test_a.test_lacks",
        "1 passed, 3 failed",
    ]

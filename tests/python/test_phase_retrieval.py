"""The imaging example."""

import re
import sys

import matplotlib.image
import pytest

from examples import phase_retrieval


def run_example(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["phase_retrieval.py", *map(str, arguments)])
    phase_retrieval.main()


def test_the_error_falls_and_the_image_is_recovered(monkeypatch, capsys, tmp_path):
    picture = tmp_path / "leaf.png"
    run_example(monkeypatch, "--size", 64, "--rounds", 4, "--output", picture)
    output = capsys.readouterr().out
    errors = [float(error) for error in re.findall(r"error in the moduli (\S+)", output)]
    assert len(errors) == 5
    assert errors[0] > 10 * errors[1] > 100 * errors[-1]
    assert float(re.search(r"error in the image (\S+)", output)[1]) < 0.01
    assert matplotlib.image.imread(picture).std() > 0.1


@pytest.mark.parametrize(
    ("flag", "value"), [("size", 1), ("rounds", 0), ("output", "missing/a.png"), ("device", "tpu")]
)
def test_bad_options_are_named(flag, value, monkeypatch, capsys):
    with pytest.raises(SystemExit):
        run_example(monkeypatch, f"--{flag}", value)
    assert flag in capsys.readouterr().err.splitlines()[-1]

import subprocess
import sys

from mlereg.replicate import printed
from mlereg.replicate.__main__ import main


def test_the_main_job_agrees_and_writes_figures(tmp_path):
    command = [sys.executable, "-m", "mlereg.replicate", "--plots", str(tmp_path / "figures")]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "DIFFERS" not in done.stdout
    assert "-4843.150" in done.stdout
    assert len(list((tmp_path / "figures").glob("*.png"))) == 5


def test_a_disagreement_fails(monkeypatch, capsys):
    monkeypatch.setitem(printed.MAXLIK[2].coefficients, "scale_educate", ("0.109181", "0.009185"))
    assert main([]) == 1
    assert capsys.readouterr().out.count("DIFFERS") == 1

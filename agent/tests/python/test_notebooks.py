"""The notebooks run from top to bottom, on real artifacts."""

import nbformat
import pytest
from conftest import POLICIES, TOP
from nbclient import NotebookClient


@pytest.mark.parametrize(("name", "pictures"), [("analyse_run", 3), ("compare_runs", 3)])
def test_it_runs_and_draws(repo, monkeypatch, name, pictures):
    for program in ["concurrent", "fixed_hedge"]:
        short = ["--duration-s=0.5", "--repeat=2"]
        repo.json("run", "level3", "--file", POLICIES / f"{program}.rs", *short, "--json")
    monkeypatch.setenv("TAILBENCH_RESULTS", str(repo.path / "results"))
    notebook = nbformat.read(TOP / f"notebooks/{name}.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": TOP / "notebooks"}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == pictures

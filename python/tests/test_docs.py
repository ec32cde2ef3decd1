import re

import nbformat
import pytest
from nbclient import NotebookClient


@pytest.fixture
def folder(repository, tmp_path):
    """An empty folder, but for the sample data."""
    (tmp_path / "examples").symlink_to(repository / "examples")
    return tmp_path


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_of_a_page_runs(repository, folder, run_python, page):
    blocks = re.findall(r"```python\n(.*?)```", (repository / page).read_text(), re.DOTALL)
    assert blocks
    run_python("\n".join(blocks))


def test_the_notebook_runs(repository, folder):
    notebook = nbformat.read(repository / "examples/flights.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": folder / "examples"}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)


def test_the_tutorial_runs_in_a_context(repository, folder, run_python):
    blocks = re.findall(
        r"```sql\n(.*?)```", (repository / "docs/tutorial.md").read_text(), re.DOTALL
    )
    run_python(f"""
        from datafusion_gbdt import Context
        context = Context()
        for block in {blocks!r}:
            context.sql(block).to_pandas()
    """)
    assert any(folder.glob("*.csv"))

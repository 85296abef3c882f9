"""Executing a study's notebook: in a kernel under papermill, or in this very process."""

import ast
import io
import itertools
import logging
import os
import re
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import matplotlib
import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from matplotlib import pyplot
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode
from papermill.iorw import load_notebook_node
from papermill.parameterize import parameterize_notebook

from voirdire import errors
from voirdire.errors import InputError, MeasurementError, VoirdireError, first_line
from voirdire.progress import RELAY_VARIABLE, say
from voirdire.report.display import output_sink, show
from voirdire.runs.start import HANDED, OBJECTS, Handed
from voirdire.storage import book_source

_PLOTTING_ECHO = re.compile(r"<(Axes|matplotlib|seaborn)|^\[?Text\(")
_NO_HISTORY = "--HistoryManager.enabled=False"  # or IPython keeps every cell in a file of its own
_NO_BARS = {"TQDM_DISABLE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


def execute_in_kernel(path: Path, parameters: Mapping[str, Any], handed: Handed) -> NotebookNode:
    with tempfile.TemporaryDirectory(prefix="voirdire-") as scratch:
        relay = Path(scratch, "progress")
        variables = {HANDED: handed.model_dump_json(), RELAY_VARIABLE: str(relay)}

        class ThisKernel(AsyncKernelManager):
            """This interpreter, whatever kernels are registered, on no network port."""

            def __init__(self, **options: Any) -> None:
                if os.name == "posix":
                    options |= {"transport": "ipc", "ip": str(Path(scratch, "kernel"))}
                super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)

            async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
                await super().start_kernel(**options, env=os.environ | _NO_BARS | variables)

        try:
            with _relayed(relay), _hushed():
                notebook = papermill.execute_notebook(
                    _for_new_values(path),
                    None,
                    dict(parameters),
                    kernel_name="python3",
                    language="python",
                    progress_bar=False,
                    kernel_manager_class=ThisKernel,
                    # Shutting down interrupts the kernel, which would log that as an error.
                    extra_arguments=["--IPKernelApp.log_level=CRITICAL", _NO_HISTORY],
                )
        except papermill.PapermillExecutionError as error:
            raise _as_ours(error, path) from None
        except DeadKernelError:
            raise MeasurementError(
                "The notebook's kernel died, perhaps for want of memory. Cached verdicts are "
                "kept: run again to resume."
            ) from None
    # papermill reports success when a cell calls sys.exit(0).
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    stopped = any(output.output_type == "error" for cell in cells for output in cell.outputs)
    if stopped or any(cell.source.strip() and cell.execution_count is None for cell in cells):
        raise MeasurementError("The notebook stopped before its end: something called sys.exit.")
    return _tidied(notebook)


def read_notebook(path: Path) -> NotebookNode:
    try:
        notebook: NotebookNode = load_notebook_node(nbformat.read(path, as_version=4))
    except (OSError, ValueError, AttributeError, nbformat.ValidationError) as error:
        raise InputError(f"Cannot read {path} as a notebook: {first_line(error)}") from None
    return notebook


def _for_new_values(path: Path) -> NotebookNode:
    """A run's executed notebook keeps its values, and new ones go after them."""
    notebook = read_notebook(path)
    if earlier := [cell for cell in notebook.cells if "injected-parameters" in cell.metadata.tags]:
        for cell in notebook.cells:
            cell.metadata.tags = [tag for tag in cell.metadata.tags if "parameters" not in tag]
        earlier[-1].metadata.tags.append("parameters")
        say(
            f"{path.name} keeps its last run's values, in the cell that begins '# Parameters'. "
            "They win over the cells above it: change one there, or with -p."
        )
    return notebook


def _as_ours(error: papermill.PapermillExecutionError, path: Path) -> VoirdireError:
    lines = [re.sub(r"\x1b\[[\d;]*m", "", line) for line in error.traceback or [""]]
    if kind := getattr(errors, lines[-1].partition(":")[0], None):
        expected: VoirdireError = kind(error.evalue)
        return expected
    if full := errors.out_of_room(error.ename, error.evalue):
        return full
    is_ours = path.parent == book_source() / "notebooks"
    return (VoirdireError if is_ours else InputError)("\n".join([f"{path.name} failed:", *lines]))


def execute_here(
    path: Path, parameters: Mapping[str, Any], folder: Path | Handed, objects: Mapping[str, Any]
) -> NotebookNode:
    """The same cells without a kernel, so that they can use this process's functions and tables."""
    notebook = _for_new_values(path)
    if parameters:
        notebook = parameterize_notebook(notebook, dict(parameters))
    namespace: dict[str, Any] = {"__name__": "__notebook__", OBJECTS: objects}
    handed = Handed(folder=folder, notebook=path) if isinstance(folder, Path) else folder
    namespace[HANDED], counts = handed.model_dump_json(), itertools.count(1)
    skipped = {"live"} if parameters.get("replay") else set()
    # A theme that the notebook sets must not outlast it.
    with matplotlib.rc_context():
        for cell in notebook.cells:
            if cell.cell_type == "code" and not skipped & set(cell.metadata.tags):
                cell.outputs = run_cell(cell, path.name, namespace)
                cell.execution_count = next(counts)
    return _tidied(notebook)


def run_cell(cell: NotebookNode, file: str, namespace: dict[str, Any]) -> list[NotebookNode]:
    """A cell's outputs: what it prints and shows, its last expression, and its open figures."""
    outputs: list[NotebookNode] = []

    class Printed(io.StringIO):
        def write(self, text: str) -> int:
            if not outputs or outputs[-1].output_type != "stream":
                outputs.append(nbformat.v4.new_output("stream", text=""))
            outputs[-1].text += text
            return len(text)

    def collect(data: dict[str, str], metadata: dict[str, Any], raw: bool) -> None:
        outputs.append(nbformat.v4.new_output("display_data", data, metadata=metadata))

    source, is_live = cell.source, "live" in cell.metadata.tags
    tree, figures = ast.parse(source), set(pyplot.get_fignums())
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    token = output_sink.set(collect)
    try:
        with redirect_stdout(sys.stdout if is_live else Printed()):
            exec(compile(tree, file, "exec"), namespace)
            value = eval(compile(ast.unparse(last), file, "eval"), namespace) if last else None
        if value is not None and not source.rstrip().endswith(";"):
            data = {"text/html": value._repr_html_()} if hasattr(value, "_repr_html_") else {}
            collect(data | {"text/plain": repr(value)}, {}, raw=True)
        show(*(pyplot.figure(number) for number in pyplot.get_fignums() if number not in figures))
    finally:
        output_sink.reset(token)
    return outputs


def _tidied(notebook: NotebookNode) -> NotebookNode:
    """Without papermill's paths and timings, warnings, or the echo of a plotting call."""
    for name in ("papermill", "widgets"):
        notebook.metadata.pop(name, None)
    for cell in notebook.cells:
        for name in ("papermill", "execution"):
            cell.metadata.pop(name, None)
        if cell.cell_type == "code":
            # What a live cell prints may be a judge's log of every prompt.
            streams = ("stdout", "stderr") if "live" in cell.metadata.tags else ("stderr",)
            kept = (output for output in cell.outputs if output.get("name") not in streams)
            cell.outputs = [output for output in kept if not _is_echo(output)]
    tidied: NotebookNode = nbformat.from_dict(notebook)
    return tidied


def _is_echo(output: NotebookNode) -> bool:
    data = output.get("data", {})
    return list(data) == ["text/plain"] and bool(_PLOTTING_ECHO.search(data["text/plain"]))


@contextmanager
def _hushed() -> Iterator[None]:
    """papermill logs what we then raise, and in other words."""
    logger = logging.getLogger("papermill")
    logger.disabled, disabled = True, logger.disabled
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.disabled = disabled


@contextmanager
def _relayed(path: Path) -> Iterator[None]:
    """Copy what the kernel adds to `path` to our standard error, as it comes."""
    path.touch()
    done = threading.Event()

    def copy() -> None:
        with path.open(encoding="utf-8") as file:
            finished = False
            while not finished:
                finished = done.wait(0.2)
                print(file.read(), end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=copy, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()

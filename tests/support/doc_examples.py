"""Runs the examples of a page of the manual in order, in this process and the current directory.

- A `python` block is executed, in one namespace for the whole page.
- In a `console` block, each `$ thurstone ...` or `$ irnet ...` must succeed. Any lines below it are
  its expected output, in which `...` matches any text.
- A block with `title="NAME"` after its language is written to the file NAME.
- Other blocks, such as `sh` and `py`, are ignored.

The examples must write each figure that the page embeds from `images/`, under the same file name.
With `UPDATE_FIGURES=1` in the environment, those files replace the manual's copies.
"""

import contextlib
import doctest
import io
import os
import re
import shlex
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

from experiments.manual.readme_figures import compress_png
from irnet_jax import cli as irnet_cli
from thurstone import cli as thurstone_cli
from thurstone.study.messages import StartRequest, TrialResponse

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
NUM_SIMULATED_PARTICIPANTS = 6
_CODE_BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)


def read_page(page_name):
    return (DOCS_DIRECTORY / page_name).read_text(encoding="utf-8")


def run_page(page_name):
    """Runs the page at `docs/page_name`, and returns the namespace of its Python examples."""
    text = read_page(page_name)
    namespace = {"__name__": "example"}
    blocks = list(_CODE_BLOCK.finditer(text))
    assert any(block[1] in ("python", "console") or block[2] for block in blocks)
    for block in blocks:
        language, file_name, code = block.groups()
        if file_name:
            Path(file_name).parent.mkdir(parents=True, exist_ok=True)
            Path(file_name).write_text(code, encoding="utf-8")
        elif language == "python":
            # The padding gives a traceback the page's line numbers.
            padding = "\n" * text.count("\n", 0, block.start(3))
            exec(compile(padding + code, DOCS_DIRECTORY / page_name, "exec"), namespace)
        elif language == "console":
            _run_transcript(code)
    for figure_name in re.findall(r"!\[[^]]*\]\((?:\.\./)?images/([^)]+)\)", text):
        _check_figure(figure_name)
    return namespace


def run_command(command_line):
    """Runs a `thurstone` or `irnet` command that must succeed, and returns its standard output.

    `thurstone collect` binds a free port, records simulated participants and returns.
    """
    program, *arguments = shlex.split(command_line, comments=True)
    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(stdout))
        stack.enter_context(contextlib.redirect_stderr(stderr))
        if [program, arguments[0]] == ["thurstone", "collect"]:
            arguments += ["--port", "0"]
            target = "thurstone.study.server.StudyServer.run"
            stack.enter_context(mock.patch(target, _simulate_participants))
        try:
            {"thurstone": thurstone_cli.run, "irnet": irnet_cli.app}[program](arguments)
        except SystemExit as error:
            assert not error.code, f"`{command_line}` failed: {stderr.getvalue()}"  # noqa: PT017
    return stdout.getvalue()


def _run_transcript(transcript):
    for entry in re.split(r"^\$ ", transcript.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
        command_line, expected = entry.split("\n", 1)
        output = run_command(command_line)
        if expected.strip():
            is_match = doctest.OutputChecker().check_output(expected, output, doctest.ELLIPSIS)
            assert is_match, f"`{command_line}` printed:\n{output}"


def _simulate_participants(server):
    """Completes sessions as Case V observers whose scale rises from 0 to 2 with the labels."""
    sessions = server.sessions
    rows = sessions.connection.execute(
        "SELECT key FROM pictures WHERE label IS NOT NULL ORDER BY set_name, label"
    )
    urls = [f"picture/{key}" for (key,) in rows]
    scale = dict(zip(urls, np.linspace(0, 2, len(urls)), strict=True))
    rng = np.random.default_rng(0)
    with sessions.open_transaction(), mock.patch.object(sessions, "_rng", rng):
        for index in range(NUM_SIMULATED_PARTICIPANTS):
            state = sessions.start_session(StartRequest(f"simulated{index + 1}", True))
            token = state.token
            while state.upcoming:
                trial = state.upcoming[0]
                left_url, right_url = trial.stimulus_urls
                response = TrialResponse(
                    trial_index=trial.index,
                    side="left" if scale[left_url] - scale[right_url] > rng.normal() else "right",
                    rt_ms=900,
                    input_device="key",
                    image_width=600,
                )
                state = sessions.record_response(token, response)


def _check_figure(figure_name):
    paths = list(Path().rglob(figure_name))
    assert len(paths) == 1, f"the examples wrote {len(paths)} files named {figure_name}"
    with Image.open(paths[0]) as figure:
        assert np.ptp(np.asarray(figure.convert("L"))) > 0, f"{figure_name} is blank"
    if os.environ.get("UPDATE_FIGURES"):
        compress_png(paths[0], DOCS_DIRECTORY / "images" / figure_name)

"""Each file here needs one tool's real package, and only `make test-frameworks` runs it."""

import os

import pytest

from support.mock_endpoint import mock_endpoint

os.environ |= {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "DEEPEVAL_FILE_SYSTEM": "READ_ONLY",
    "RAGAS_DO_NOT_TRACK": "true",
    "LANGSMITH_TRACING": "false",
}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))


@pytest.fixture
def serve(request):
    """Starts a loopback server with this reply function, for the length of the test."""

    def start(reply):
        server = mock_endpoint(reply)
        request.addfinalizer(lambda: server.__exit__(None, None, None))
        return server.__enter__()

    return start

"""A real llama.cpp server on loopback, and the lab."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

MODEL = Path(os.environ.get("HARNESS_GGUF", ".models/smollm2.gguf")).absolute()
KEY = "key-for-this-test"


@contextmanager
def _serving(context):
    program = shutil.which("llama-server") or pytest.fail("install llama.cpp: llama-server is not on PATH")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, "--model", MODEL, "--host", "127.0.0.1", "--port", port, "--ctx-size", context]
    command += ["--parallel", 1, "--threads", 1, "--seed", 1, "--log-disable"]
    with subprocess.Popen(
        [str(word) for word in command], env={**os.environ, "LLAMA_API_KEY": KEY}
    ) as server:
        try:
            while not _is_ready(port):
                assert server.poll() is None, f"llama-server could not load {MODEL}"
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _is_ready(port):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    return False


@pytest.fixture
def llama(monkeypatch):
    """`with llama(context) as url`. The server wants the key that is in $MODEL_KEY."""
    monkeypatch.setenv("MODEL_KEY", KEY)
    return _serving

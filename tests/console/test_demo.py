"""`demo --serve`."""

import re
import signal
import socket
import subprocess
import sys

import httpx
import psutil
import pytest

from tests.support.deployment import Deployment


@pytest.mark.slow
def test_it_prints_an_address_and_tokens_that_work_and_leaves_nothing_behind(tmp_path):
    environment = Deployment(tmp_path, f"sqlite:///{tmp_path}/not-mine.db").environment
    command = [sys.executable, "-m", "ebbtide_worker", "demo", "--serve"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True) as demo:
        try:
            said = ""
            while "Ctrl-C" not in said:
                said += (line := demo.stdout.readline())
                assert line, said
            address = re.search(r"(http://127.0.0.1:\d+)/console/", said)[1]
            tokens = dict(re.findall(r"(admin|privacy|viewer) +([0-9a-f]{32})", said))
            assert len(set(tokens.values())) == 3
            headers = {"Authorization": f"Bearer {tokens['viewer']}"}
            with httpx.Client(base_url=address, headers=headers, trust_env=False, timeout=60) as client:
                status = client.get("/v1/status").json()
                assert [each["tenant"] for each in status["tenants"] if each["braked"]] == ["initech"]
                assert (len(status["tenants"]), status["notices"]) == (5, [])
                assert sum(bool(day["swept"]) for day in client.get("/v1/deletions").json()) >= 28
                assert len(client.get("/v1/holds").json()) == 2
            (service,) = psutil.Process(demo.pid).children()
        finally:
            demo.send_signal(signal.SIGINT)
        assert demo.wait(60) == 0
    assert (service.is_running(), list(tmp_path.iterdir())) == (False, [])


def test_a_port_that_is_taken_is_refused_at_once(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = Deployment(tmp_path, "").command("demo", "--serve", "--port", taken.getsockname()[1])
    assert (refused.status, "change --port" in refused.err) == (2, True)

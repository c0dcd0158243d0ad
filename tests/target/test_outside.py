"""The ports of a host, as this machine reaches them."""

import socket

from harness.core import survey
from harness.programs import services
from harness.target import probes


def test_a_port_that_no_longer_answers_is_a_loss(monkeypatch):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        port = server.getsockname()[1]
        monkeypatch.setattr(services, "public_tcp_ports", lambda _: [port, 22])
        closed = probes.reachable_ports(None, "127.0.0.1", ssh_port=22)
        server.listen()
        open_ = probes.reachable_ports(None, "127.0.0.1", ssh_port=22)
    assert [loss.what for loss in survey.lost_abilities(open_, closed)] == [
        f"close tcp port {port} to the outside"
    ]
    assert list(survey.lost_abilities(closed, open_)) == []


def test_a_high_port_that_its_service_gave_up_for_another_is_no_loss(monkeypatch):
    surveys = []
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        for server in (one, other):
            monkeypatch.setattr(services, "public_tcp_ports", lambda _, it=server: [it.getsockname()[1]])
            surveys.append(probes.reachable_ports(None, "127.0.0.1", ssh_port=22))
    assert all(map(survey.working, surveys))
    assert list(survey.lost_abilities(*surveys)) == []

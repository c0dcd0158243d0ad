"""Send the logs to the site's server, with the journal's uploader, rsyslog or auditd."""

import re
from collections.abc import Mapping

from msgspec import Struct

from harness.config.answers import Answers, Server
from harness.programs import rsyslog, systemd_config
from harness.programs.answers import Place, Topic, digest, secret
from harness.programs.dpkg import Dpkg
from harness.programs.edits import Edit, Stage, command, if_booted, reload_edit, require_file, write_file
from harness.programs.formats import DROP_IN_NAME
from harness.programs.reader import HostReader
from harness.programs.rpm import Rpm

_FOLDER = "/etc/ssl/log-upload"
_KEY_FILE = f"{_FOLDER}/client.key"
_UPLOAD = "systemd-journal-upload.service"
_UPLOAD_DROP_IN = f"/etc/systemd/journal-upload.conf.d/{DROP_IN_NAME}.conf"
_RSYSLOG_DROP_IN = f"/etc/rsyslog.d/{DROP_IN_NAME}-forward.conf"
_AUDIT_PLUGIN = "/etc/audit/plugins.d/au-remote.conf"
_TLS_KEYS = ("log_ca_certificate", "log_client_certificate", "log_client_key", "log_client_key_env")


class _TlsFile(Struct, frozen=True):
    path: str
    text: str | None = None
    """What to write there, unless the file is the host's own."""
    variable: str | None = None
    """The variable that holds the text, if that is a secret."""


class _LogTopic(Topic):
    keys: tuple[str, ...] = ("log_server", *_TLS_KEYS)
    question = "Which server gets the logs, and with which certificates is it reached?"


class JournalServer(_LogTopic):
    program = "systemd-journal-upload"
    globs = ("*/journal-upload.conf*",)
    line_start = "url"
    units = (_UPLOAD,)

    def wanted(self, answers: Answers) -> Mapping[str, str]:
        return {"URL": answers.log_server} if answers.log_server else {}

    def current(self, place: Place, answers: Answers, host: HostReader) -> Mapping[str, str]:
        return {"URL": systemd_config.value_in_force(host, "journal-upload", "URL") or ""}

    def edits(self, place: Place, answers: Answers) -> list[Edit]:
        return _upload_edits(self.wanted(answers))


class JournalCertificates(_LogTopic):
    program = "systemd-journal-upload"
    globs = ("*/journal-upload.conf*",)
    line_start = r"\w+file"
    _SETTINGS = ("TrustedCertificateFile", "ServerCertificateFile", "ServerKeyFile")

    def wanted(self, answers: Answers) -> Mapping[str, str]:
        return self._paths(answers) | _wanted_contents(answers)

    def current(self, place: Place, answers: Answers, host: HostReader) -> Mapping[str, str]:
        paths = {
            key: systemd_config.value_in_force(host, "journal-upload", key) or "" for key in self._SETTINGS
        }
        return paths | _contents(answers, host)

    def edits(self, place: Place, answers: Answers) -> list[Edit]:
        return [*_tls_edits(answers), *_upload_edits(self._paths(answers))]

    def _paths(self, answers: Answers) -> dict[str, str]:
        return {name: path for name, path in zip(self._SETTINGS, tls_paths(answers), strict=True) if path}


class RsyslogServer(_LogTopic):
    program = "rsyslog"
    globs = ("/etc/rsyslog*",)
    line_start = r"\*\.\*.*(?:@|omfwd|omrelp)"

    def wanted(self, answers: Answers) -> Mapping[str, str]:
        if answers.server is None:
            return {}
        return {"server": str(answers.server), **self._tls(answers), **_wanted_contents(answers)}

    def current(self, place: Place, answers: Answers, host: HostReader) -> Mapping[str, str]:
        lines = "\n".join(rsyslog.config_lines(host))
        servers = re.findall(r"^\*\.\*\s+(?:@@?(?:\(.*?\))?|:omrelp:)([^\s;]+)", lines, re.MULTILINE)
        for action in re.findall(r"^\*\.\*\s+action\((.*?)\)", lines, re.MULTILINE | re.DOTALL):
            given = {name.lower(): value for name, value in re.findall(r'(\w+)\s*=\s*"(.*?)"', action)}
            port = given.get("port") if answers.server and answers.server.port else None
            if "target" in given:
                servers.append(str(Server(given["target"], port)))
        server = str(answers.server) if str(answers.server) in servers else " ".join(servers)
        tls = dict(re.findall(r"^\$(\w+[sS]treamDriver\w*)\s+(\S+)", lines, re.MULTILINE))
        return {"server": server, **tls, **_contents(answers, host)}

    def edits(self, place: Place, answers: Answers) -> list[Edit]:
        """Use the old syntax, since only that obeys the `$ActionSendStreamDriver` lines of other rules."""
        tls = self._tls(answers)
        lines = [f"${name} {value}" for name, value in tls.items()]
        # With a queue of its own, a server that is down does not hold up the local logs.
        lines += ["$ActionQueueType LinkedList", "$ActionResumeRetryCount -1", "$ActionQueueTimeoutEnqueue 0"]
        lines.append(f"*.* @@{answers.server}")
        forward = Edit(f"Send all logs to {answers.server}.", write_file(_RSYSLOG_DROP_IN, "\n".join(lines)))
        edits = [*_tls_edits(answers), forward, reload_edit(rsyslog.Rsyslog.services)]
        if tls and not answers.log_ca_certificate:
            edits.insert(
                0, Edit("TLS needs an authority.", (command("stop", "Answer log_ca_certificate too."),))
            )
        if tls:
            edits.append(Edit("Install rsyslog's TLS driver.", _install("rsyslog-gnutls"), Stage.INSTALL))
        return edits

    def _tls(self, answers: Answers) -> dict[str, str]:
        named = zip(("CAFile", "CertFile", "KeyFile"), tls_paths(answers), strict=True)
        files = {f"DefaultNetstreamDriver{name}": path for name, path in named if path}
        if answers.server is None or not (files or str(answers.log_server).startswith("https:")):
            return {}
        return files | {
            "ActionSendStreamDriver": "gtls",
            "ActionSendStreamDriverMode": "1",
            "ActionSendStreamDriverAuthMode": "x509/name",
            "ActionSendStreamDriverPermittedPeer": answers.server.host,
        }


class AuditServer(_LogTopic):
    program = "auditd"
    keys = ("log_server",)
    globs = ("*/audisp-remote.conf",)
    line_start = "remote_server"

    def wanted(self, answers: Answers) -> Mapping[str, str]:
        if answers.server is None:
            return {}
        host, port = answers.server
        return {"remote_server": host, "port": port} if port else {"remote_server": host}

    def current(self, place: Place, answers: Answers, host: HostReader) -> Mapping[str, str]:
        text = host.files(place.path).get(place.path, "")
        return dict(re.findall(r"^ *(remote_server|port) += +(\S+)", text, re.MULTILINE))

    def edits(self, place: Place, answers: Answers) -> list[Edit]:
        settings = [(place.path, name, value) for name, value in self.wanted(answers).items()]
        commands = []
        for path, name, value in [*settings, (_AUDIT_PLUGIN, "active", "yes")]:
            line = f"{name} = {value}"
            commands += [require_file(path), command("replace_lines", rf"^\s*{name}\s*=", line, path)]
            commands.append(command("add_line", path, line))
        # systemd refuses to restart auditd.
        reload = Edit(
            "Have auditd read its files again.", (if_booted("auditctl", "--signal", "HUP"),), Stage.LOAD
        )
        return [Edit(f"Send the audit records to {answers.server}.", tuple(commands)), reload]


def tls_paths(answers: Answers) -> list[str | None]:
    """Return where the host is to have the authority's certificate, its own, and its key."""
    return [file.path if file else None for file in _tls_files(answers)]


def _tls_files(answers: Answers) -> list[_TlsFile | None]:
    def file(given: str | None, name: str) -> _TlsFile | None:
        if given is None:
            return None
        return _TlsFile(given) if given.startswith("/") else _TlsFile(f"{_FOLDER}/{name}", given.strip())

    key = file(answers.log_client_key, "")
    if answers.log_client_key_env:
        key = _TlsFile(
            _KEY_FILE, answers.secrets().get(answers.log_client_key_env), answers.log_client_key_env
        )
    return [
        file(answers.log_ca_certificate, "ca.pem"),
        file(answers.log_client_certificate, "client.pem"),
        key,
    ]


def _wanted_contents(answers: Answers) -> dict[str, str]:
    return {file.path: digest(file.text) if file.text else "a file" for file in _tls_files(answers) if file}


def _contents(answers: Answers, host: HostReader) -> dict[str, str]:
    found = {}
    for file in filter(None, _tls_files(answers)):
        if file.text is None:  # The host's own key stays on the host.
            found[file.path] = "".join(host.lines('[ ! -s "$1" ] || echo a file', file.path))
        elif text := host.files(file.path).get(file.path):
            found[file.path] = digest(text)
    return found


def _tls_edits(answers: Answers) -> list[Edit]:
    edits = []
    make_folder = command("install", "-d", "-m", "755", _FOLDER)
    for file in filter(None, _tls_files(answers)):
        if file.variable:
            # The uploader has no fixed user, and always has this group.
            share = (
                f"{command('chgrp', 'systemd-journal', file.path)} && {command('chmod', '640', file.path)}"
            )
            commands = (
                make_folder,
                command("make_file", file.path, "600"),
                f"printf '%s\\n' {secret(file.variable)} >{command(file.path)}",
                f"! getent group systemd-journal >/dev/null || {{ {share}; }}",
            )
            edits.append(Edit(f"Install the key in ${file.variable} ({digest(file.text or '')}).", commands))
        elif file.text:
            edits.append(Edit(f"Install {file.path}.", (make_folder, *write_file(file.path, file.text))))
        else:
            edits.append(Edit(f"{file.path} is the host's own.", (require_file(file.path),)))
    return edits


def _install(package: str) -> tuple[str, ...]:
    return tuple(
        f"if {manager.is_in_use}; then {'; '.join(manager.install(package))}; fi"
        for manager in (Dpkg(), Rpm())
    )


def _upload_edits(settings: Mapping[str, str]) -> list[Edit]:
    edits = [systemd_config.set_key(_UPLOAD_DROP_IN, f"{key}={value}") for key, value in settings.items()]
    return [*edits, reload_edit([_UPLOAD])]

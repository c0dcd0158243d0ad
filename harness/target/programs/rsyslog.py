"""rsyslog."""

from harness.target.programs.base import Program


class Rsyslog(Program):
    name = "rsyslog"
    files = ("/etc/rsyslog.conf", "/etc/rsyslog.d/*")
    load_script = """
need rsyslogd
said=$(rsyslogd -N1 2>&1) || echo "$said" | grep -v 'config validation run'
"""
